#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/plan.hpp"

namespace blockjit::ir {

/// Lets LLVM make code for every CPU target, on any host.
void register_architectures();

/// "LLVM 19.1.7"
std::string compiler_name();

/// A template, and all that specializes it.
struct Program {
  std::string_view bitcode;
  /// The bytes of each constant that the template declares, by its name.
  std::map<std::string, std::string> constants;
  /// The functions to keep.
  std::set<std::string> stages;
  /// Whether it has arrays that become registers only once their loops are unrolled.
  bool has_register_arrays = false;
  /// The CPU to schedule its instructions for, if any. That adds no feature.
  std::string_view tuned_for{};
  /// What it needs beyond the target's features, as LLVM spells them. See `Chip`.
  std::vector<std::string_view> chip_features{};
};

/// The program as LLVM IR, once its constants are folded in.
std::string specialized_ir(const Program& program);

/// An object that defines the program's stages, and needs no other symbol.
Binary compile(const Program& program, Target target);

}  // namespace blockjit::ir
