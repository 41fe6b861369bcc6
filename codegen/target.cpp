#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

using enum Architecture;
using enum Feature;

constexpr int kKiB = 1024;

constexpr Features kAvx2{avx2, fma, f16c};
constexpr Features kAvx512 = kAvx2 | Features{avx512f, avx512bw, avx512vl, avx512dq};
constexpr Features kAvx512Bf16 = kAvx512 | Features{vbmi, vnni, bf16_dot};
constexpr Features kHopper{wgmma, clusters, dependent_launch};
// Once the kit has passed on such a card, take out `native_needs_tuning`.
constexpr Features kBlackwell{tensor_memory, dependent_launch, native_needs_tuning};
constexpr Features kGeForce50{fp8_mma, scaled_mma};

// clang-format off
constexpr auto kTargets = std::to_array<TargetInfo>({
    {"generic",     x86_64, {}},
    {"avx2",        x86_64, kAvx2},
    {"avx512",      x86_64, kAvx512},
    {"avx512_bf16", x86_64, kAvx512Bf16},
    {"amx",         x86_64, kAvx512Bf16 | Features{amx_tile, amx_bf16}},
    {"neon",        aarch64, {neon}},
    {"neon_bf16",   aarch64, {neon, neon_dot, neon_i8mm, neon_bf16}},
    //                    features            SM   SMs  shared      NVRTC  multiply L2  memory, other SMs
    {"compute_80",  cuda, {ptx},              80,  64,  99 * kKiB,  12000},
    {"sm_80",       cuda, {},                 80,  108, 163 * kKiB, 12000},
    {"sm_86",       cuda, {},                 86,  82,  99 * kKiB,  12000},
    {"sm_89",       cuda, {fp8_mma},          89,  128, 99 * kKiB,  12040},
    {"sm_90a",      cuda, kHopper,            90,  132, 227 * kKiB, 12010, 4096, 5000, 1700, {114, 78}},
    {"sm_100a",     cuda, kBlackwell,         100, 148, 227 * kKiB, 12080, 8192, 9000, 4000},
    {"sm_103a",     cuda, kBlackwell,         103, 148, 227 * kKiB, 12090, 8192, 9000, 4000},
    {"sm_120a",     cuda, kGeForce50,         120, 170, 99 * kKiB,  12080, 2048, 3000, 700,  {188, 84}},
    {"sm_121a",     cuda, kGeForce50,         121, 48,  99 * kKiB,  12090, 2048, 800,  110},
});
// clang-format on

constexpr auto kLlvmNames =
    std::to_array<std::pair<Feature, std::string_view>>({{avx2, "avx2"},
                                                         {fma, "fma"},
                                                         {f16c, "f16c"},
                                                         {avx512f, "avx512f"},
                                                         {avx512bw, "avx512bw"},
                                                         {avx512vl, "avx512vl"},
                                                         {avx512dq, "avx512dq"},
                                                         {vbmi, "avx512vbmi"},
                                                         {vnni, "avx512vnni"},
                                                         {bf16_dot, "avx512bf16"},
                                                         {amx_tile, "amx-tile"},
                                                         {amx_bf16, "amx-bf16"},
                                                         {neon, "neon"},
                                                         {neon_dot, "dotprod"},
                                                         {neon_i8mm, "i8mm"},
                                                         {neon_bf16, "bf16"}});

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

std::vector<std::string_view> llvm_features(Target target) {
  std::vector<std::string_view> names;
  for (const auto& [feature, name] : kLlvmNames) {
    if (has_feature(target, feature)) names.push_back(name);
  }
  return names;
}

}  // namespace blockjit
