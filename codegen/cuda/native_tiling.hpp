#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>

namespace blockjit::cuda {

/// A split variant's passes have at most this many rows.
inline constexpr std::int64_t kMostSplitRows = 256;

/// One way to run the native GEMM. native_tile.cuh explains the words.
struct NativeTiling {
  std::int64_t m = 0;
  std::int64_t n = 0;
  bool is_swapped = false;
  int warps_down = 0;
  int warps_across = 1;
  std::int64_t splits = 1;

  /// These follow from the rest and the spec.
  std::int64_t step_bytes = 0;
  std::int64_t step = 0;
  std::int64_t stage_bytes = 0;
  /// A row of a box of staged output, or 0 if the output is not staged.
  std::int64_t box_bytes = 0;
  std::int64_t stages = 0;
  std::int64_t shared_bytes = 0;

  [[nodiscard]] std::int64_t tall() const { return is_swapped ? n : m; }
  [[nodiscard]] std::int64_t wide() const { return is_swapped ? m : n; }
  [[nodiscard]] int warps() const { return warps_down * warps_across; }
  [[nodiscard]] std::int64_t bands() const { return tall() / warps_down / 16; }
  [[nodiscard]] std::int64_t totals_a_thread() const { return m * n / warps() / 32; }
};

/// Why no native kernel takes a spec. It is empty if one does.
std::string native_obstacle(const GemmSpec& spec, Target target);

/// Every tiling that fits the registers and the shared memory.
std::vector<NativeTiling> native_tilings(const GemmSpec& spec, Target target);

/// The rows of an operand's tile that are sure to share their scales.
std::int64_t scale_run(const Format& format, std::int64_t tile_rows);

}  // namespace blockjit::cuda
