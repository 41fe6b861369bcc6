#pragma once

#include <cstdint>
#include <string_view>

#include "codegen/cuda/sm90_tiling.hpp"
#include "codegen/target_table.hpp"
#include "codegen/tile_grid.hpp"

namespace blockjit::cuda {

/// What the cost model expects of a call. It is made of whole numbers,
/// so every host makes the same plan.
struct Sm90Cost {
  std::int64_t cycles = 0;
  std::int64_t tasks = 0;
  std::int64_t waves = 0;
  /// What the first wave waits for.
  std::string_view bound;
};

/// The target's typical card, made larger or smaller to have this many SMs.
TargetInfo card_with(Target target, int sms);

TileGrid sm90_grid(const GemmSpec& spec, const TargetInfo& gpu, const Sm90Tiling& tiling);

/// For an M of up to 8192.
Sm90Cost sm90_cost(const GemmSpec& spec, const TargetInfo& gpu, const Sm90Tiling& tiling,
                   std::int64_t m);

/// How far tasks go down before they go across, so that a wave reads the fewest rows.
std::int64_t tiles_down(const TargetInfo& gpu, const Sm90Tiling& tiling);

}  // namespace blockjit::cuda
