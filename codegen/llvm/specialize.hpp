#pragma once

#include <set>
#include <string>

namespace llvm {
class Module;
}

namespace blockjit::ir {

/// Leaves only `stages` and the `noinline` functions that they call, with all else inlined.
///
/// LLVM's inliner works from the bottom up, so it would optimize each function for every format
/// before learning which one is meant. From the top down, the unused ones are never copied.
void specialize(llvm::Module& module, const std::set<std::string>& stages);

}  // namespace blockjit::ir
