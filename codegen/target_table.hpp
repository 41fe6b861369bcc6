#pragma once

#include <string_view>

#include <blockjit/target.hpp>

namespace blockjit {

struct TargetInfo {
  std::string_view name;
  /// The CPU features that its code may use, separated by spaces.
  std::string_view features;
};

const TargetInfo& target_info(Target target);

}  // namespace blockjit
