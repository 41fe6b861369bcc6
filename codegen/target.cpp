#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

constexpr std::array kTargets{
    TargetInfo{.name = "generic", .features = ""},
    TargetInfo{.name = "avx2", .features = "avx2 fma f16c"},
};

const TargetInfo& find_target(std::string_view name) {
  const auto* found = std::ranges::find(kTargets, lower_case(name), &TargetInfo::name);
  if (found != kTargets.end()) return *found;
  std::string names;
  for (const TargetInfo& target : kTargets) names += fmt::format(" {}", target.name);
  fail(ErrorCode::invalid_argument, "unknown target {}; this build has:{}", quote(name), names);
}

}  // namespace

Target::Target(std::string_view name) : name_(find_target(name).name) {}

std::vector<Target> Target::all() {
  std::vector<Target> targets;
  targets.reserve(kTargets.size());
  for (const TargetInfo& target : kTargets) targets.emplace_back(target.name);
  return targets;
}

const TargetInfo& target_info(Target target) { return find_target(target.name()); }

bool has_feature(Target target, std::string_view feature) {
  return std::ranges::count(words(target_info(target).features), feature) > 0;
}

}  // namespace blockjit
