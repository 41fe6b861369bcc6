#include "codegen/cuda/native_tiling.hpp"

#include <fmt/format.h>

#include <numeric>

#include "codegen/sizes.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::cuda {
namespace {

/// With fewer, a load cannot run while one stage is multiplied and another is waited for.
constexpr std::int64_t kLeastStages = 3;
constexpr std::int64_t kMostStages = 32;
constexpr std::int64_t kMostSplits = 16;
constexpr std::int64_t kBarrierBytes = 8;

bool is_fp4(const GemmSpec& spec) { return spec.b.element() == e2m1; }

std::vector<NativeTiling> fp8_tiles() {
  std::vector<NativeTiling> tiles;
  for (const int tall : {64, 128, 256}) {
    const int warps = tall == 64 ? 4 : 8;
    for (int m = 8; m <= 64 && tall <= 128; m *= 2) {
      tiles.push_back({.m = m, .n = tall, .is_swapped = true, .warps_down = warps});
    }
    for (int n = 32; n <= 192; n += 16) tiles.push_back({.m = tall, .n = n, .warps_down = warps});
  }
  return tiles;
}

/// Each side divides 128, so that its scales are in one row of atoms.
std::vector<NativeTiling> fp4_tiles() {
  std::vector<NativeTiling> tiles;
  for (const int tall : {64, 128}) {
    for (const int m : {16, 32}) {
      tiles.push_back({.m = m, .n = tall, .is_swapped = true, .warps_down = tall / 16});
    }
    for (const int n : {64, 128}) {
      const int down = tall < n ? 2 : 4;
      tiles.push_back({.m = tall, .n = n, .warps_down = down, .warps_across = 8 / down});
    }
  }
  return tiles;
}

/// A thread of `wgmma` holds its totals, one band's sums and its scales. Of its 232 registers, it
/// needs the rest for addresses and counters.
bool fits_registers(const GemmSpec& spec, const NativeTiling& tiling) {
  if (is_fp4(spec)) return true;
  constexpr std::int64_t kMostHeld = 200;
  const std::int64_t run = scale_run(tiling.is_swapped ? spec.a : spec.b, tiling.wide());
  const std::int64_t scales = run % 8 == 0 ? tiling.wide() / run : tiling.wide() / 4;
  return tiling.totals_a_thread() + tiling.wide() / 2 + scales + 2 * tiling.bands() <= kMostHeld;
}

/// The size of a `StepScales` in native_fp8.cuh or native_fp4.cuh.
std::int64_t scale_bytes(const Format& format, std::int64_t rows, std::int64_t step) {
  if (format.element() == e2m1) return 128 * step / format.block_cols();
  return round_up(bytes_of(f32, rows / scale_run(format, rows)), 16);
}

/// Sets the rest of the fields, for as many stages as fit beside the output.
void fill_shared_memory(const GemmSpec& spec, const TargetInfo& gpu, NativeTiling& tiling) {
  const bool is_staged = !tiling.is_swapped && tiling.splits == 1;
  const std::int64_t output =
      is_staged ? bytes_of(spec.out, tiling.m * tiling.n) : std::int64_t{16} * tiling.warps();
  tiling.box_bytes =
      is_staged ? std::gcd(128, bytes_of(spec.out, tiling.n / tiling.warps_across)) : 0;
  // A step of 128 bytes reads whole cache lines, and for FP8 it is one scale block.
  for (const std::int64_t step_bytes : {128, 64}) {
    tiling.step_bytes = step_bytes;
    tiling.step = is_fp4(spec) ? 2 * step_bytes : step_bytes;
    tiling.stage_bytes = (tiling.m + tiling.n) * step_bytes +
                         scale_bytes(spec.a, tiling.m, tiling.step) +
                         scale_bytes(spec.b, tiling.n, tiling.step);
    const std::int64_t with_barriers = tiling.stage_bytes + 2 * kBarrierBytes;
    tiling.stages = std::min((gpu.shared_bytes - output) / with_barriers, kMostStages);
    tiling.shared_bytes = tiling.stages * with_barriers + output;
    if (tiling.stages >= kLeastStages || !is_fp4(spec)) return;
  }
}

/// No part may be empty, and partial sums leave unstaged, so they must be few.
bool can_split(const GemmSpec& spec, const NativeTiling& tiling) {
  const std::int64_t steps = ceil_div(spec.k, tiling.step);
  return ceil_div(steps, ceil_div(steps, tiling.splits)) == tiling.splits &&
         tiling.totals_a_thread() <= 64;
}

}  // namespace

std::int64_t scale_run(const Format& format, std::int64_t tile_rows) {
  return std::gcd(tile_rows, std::min(format.block_rows(), kMaxRows + 1));
}

std::string native_obstacle(const GemmSpec& spec, Target target) {
  const auto because = [&](std::string_view cause) {
    return fmt::format("the native kernel of {} needs {}", target.name(), cause);
  };
  if (has_feature(target, "wgmma")) {
    for (const Format& format : {spec.a, spec.b}) {
      if (!format.scaled() || format.element() != e4m3) return because("FP8 in both a and b");
      if (format.block_cols() % 128 != 0 && format.block_cols() < spec.k)
        return because("blocks whose width is a multiple of 128, or a whole row");
    }
  } else if (has_feature(target, "fp4-mma")) {
    if (spec.a.element() != e2m1 || !is_fp4(spec) || spec.a.scale_type() != spec.b.scale_type())
      return because("NVFP4 in both a and b, or MXFP4 in both");
  } else {
    return fmt::format("{} has no native kernel", target.name());
  }
  if (bytes_of(spec.a.element(), spec.k) % 16 != 0)
    return because(is_fp4(spec) ? "k to be a multiple of 32" : "k to be a multiple of 16");
  return "";
}

std::vector<NativeTiling> native_tilings(const GemmSpec& spec, Target target) {
  const TargetInfo& gpu = target_info(target);
  std::vector<NativeTiling> tilings;
  for (NativeTiling tiling : is_fp4(spec) ? fp4_tiles() : fp8_tiles()) {
    if (!fits_registers(spec, tiling)) continue;
    for (tiling.splits = 1; tiling.splits <= kMostSplits; ++tiling.splits) {
      fill_shared_memory(spec, gpu, tiling);
      if (tiling.stages >= kLeastStages && (tiling.splits == 1 || can_split(spec, tiling)))
        tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace blockjit::cuda
