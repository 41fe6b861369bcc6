#pragma once

#include <string_view>

#include <blockjit/target.hpp>

namespace blockjit {

struct TargetInfo {
  std::string_view name;
  /// The CPU features that its code may use, by LLVM's names, separated by spaces.
  std::string_view features;
};

const TargetInfo& target_info(Target target);

bool has_feature(Target target, std::string_view feature);

}  // namespace blockjit
