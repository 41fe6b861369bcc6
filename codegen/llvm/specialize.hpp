#pragma once

#include <set>
#include <string>
#include <string_view>

namespace llvm {
class Module;
}

namespace blockjit::ir {

/// Gives a value to a constant that the module only declares. It may have no use for one.
void bind_constant(llvm::Module& module, const std::string& name, std::string_view bytes);

/// Leaves only `stages` and the `noinline` functions that they call, with all else inlined.
///
/// LLVM's inliner works from the bottom up, so it would optimize each function for every format
/// before learning which one is meant. From the top down, the unused ones are never copied.
void specialize(llvm::Module& module, const std::set<std::string>& stages);

/// Removes the bound constants, once the optimizer has replaced each read of them with its value.
/// It is an error if one is still read, since its kernel would then decide at run time.
void drop_constants(llvm::Module& module);

}  // namespace blockjit::ir
