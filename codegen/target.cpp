#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

constexpr int kKibibyte = 1024;

constexpr std::array kTargets{
    TargetInfo{.name = "generic", .features = ""},
    TargetInfo{.name = "avx2", .features = "avx2 fma f16c"},
    TargetInfo{.name = "avx512", .features = "avx2 fma f16c avx512f avx512bw avx512vl avx512dq"},
    TargetInfo{
        .name = "avx512_bf16",
        .features =
            "avx2 fma f16c avx512f avx512bw avx512vl avx512dq avx512vbmi avx512vnni avx512bf16"},
    TargetInfo{.name = "amx",
               .features = "avx2 fma f16c avx512f avx512bw avx512vl avx512dq avx512vbmi avx512vnni "
                           "avx512bf16 amx-tile amx-bf16"},
    // Name, features, SM, nominal SMs, shared memory, NVRTC, rates. `mma.sync` for FP8 compiles for
    // sm_90a and sm_100a too, but into conversions and f16 products.
    TargetInfo{"compute_80", "", 80, 64, 99 * kKibibyte, 12000},
    TargetInfo{"sm_80", "", 80, 108, 163 * kKibibyte, 12000},
    TargetInfo{"sm_86", "", 86, 82, 99 * kKibibyte, 12000},
    TargetInfo{"sm_89", "fp8-mma", 89, 128, 99 * kKibibyte, 12040},
    TargetInfo{"sm_90a", "wgmma clusters dependent-launch", 90, 132, 227 * kKibibyte, 12010, 4096,
               5000, 1700},
    TargetInfo{"sm_100a", "", 100, 148, 227 * kKibibyte, 12080},
    TargetInfo{"sm_103a", "", 103, 148, 227 * kKibibyte, 12090},
    TargetInfo{"sm_120a", "fp8-mma fp4-mma", 120, 170, 99 * kKibibyte, 12080, 2048, 3000, 700},
    TargetInfo{"sm_121a", "fp8-mma fp4-mma", 121, 48, 99 * kKibibyte, 12090, 2048, 800, 110},
};

const TargetInfo& find_target(std::string_view name) {
  const auto* found = std::ranges::find(kTargets, lower_case(name), &TargetInfo::name);
  if (found != kTargets.end()) return *found;
  std::vector<std::string_view> names(kTargets.size());
  std::ranges::transform(kTargets, names.begin(), &TargetInfo::name);
  fail(ErrorCode::invalid_argument, "unknown target {}; this build has: {}", quote(name),
       fmt::join(names, " "));
}

}  // namespace

Target::Target(std::string_view name) : name_(find_target(name).name) {}

std::vector<Target> Target::all() {
  std::vector<Target> targets;
  targets.reserve(kTargets.size());
  for (const TargetInfo& target : kTargets) targets.emplace_back(target.name);
  return targets;
}

const TargetInfo& target_info(Target target) {
  return *std::ranges::find(kTargets, target.name(), &TargetInfo::name);
}

std::optional<Target> target_of_sm(int sm) {
  std::optional<Target> best;
  for (const Target target : Target::all()) {
    const int wanted = target_info(target).sm;
    if (is_cuda(target) && (is_ptx(target) ? sm >= wanted : sm == wanted)) best = target;
  }
  return best;
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

// Every call with packed weights asks this, so it allocates nothing.
bool has_feature(Target target, std::string_view feature) {
  return std::ranges::any_of(target_info(target).features | std::views::split(' '),
                             [&](const auto& word) { return std::ranges::equal(word, feature); });
}

}  // namespace blockjit
