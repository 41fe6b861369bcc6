#pragma once

#include <cstdint>

#include "codegen/sizes.hpp"

namespace blockjit {

/// A plan should keep at least this share of a card's SMs busy.
inline constexpr int kLeastBusyPercent = 75;

/// How one launch shares out its tiles. Each of the first `whole_tiles` is one task. The others
/// would leave SMs idle in the last wave, so each is split along K into `parts` tasks.
struct TileShares {
  std::int64_t whole_tiles = 0;
  std::int64_t split_tiles = 0;
  std::int64_t parts = 1;

  [[nodiscard]] std::int64_t tasks() const { return whole_tiles + split_tiles * parts; }
};

/// The tiles of a tensor-core GEMM on one card. Unless the variant fixes it, the split of K is an
/// argument of its kernels, so one binary fits every M and every SM count.
///
/// Such a GEMM has two stages: one multiplies, and one adds up the parts. This runs in a call, and
/// uses whole numbers only.
struct TileGrid {
  /// The outputs that one task of the second stage adds up.
  static constexpr int kOutputsPerSum = 1024;
  /// A problem's size is counted in square tiles with this side.
  static constexpr std::int64_t kSmallestSide = 64;

  std::int64_t tile_m = 1;
  std::int64_t tile_n = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  /// How many steps of K a tile has.
  std::int64_t steps = 1;
  /// 2 if neighbouring tiles run together, in a cluster.
  int tiles_in_pair = 1;
  /// The parts of every tile, or 0 if each call chooses.
  std::int64_t fixed_parts = 0;
  /// Whether a cluster adds those parts itself, with no scratch and no second stage.
  bool adds_in_cluster = false;

  std::int64_t sms = 1;
  /// How many thread blocks share an SM.
  int residents = 1;
  /// Estimates of one step, and of what a task spends besides its steps.
  std::int64_t step_cycles = 1;
  std::int64_t task_cycles = 0;

  [[nodiscard]] std::int64_t tiles(std::int64_t m) const {
    return ceil_div(m, tile_m) * round_up(ceil_div(n, tile_n), tiles_in_pair);
  }
  /// The SMs that its clusters can reach.
  [[nodiscard]] std::int64_t usable_sms() const;

  /// The cheapest split that keeps `kLeastBusyPercent` of the SMs busy. If none does, or if the
  /// problem is smaller than the card, it is the cheapest of all.
  [[nodiscard]] TileShares shares(std::int64_t m) const;
  [[nodiscard]] TileShares unsplit(std::int64_t m) const { return {.whole_tiles = tiles(m)}; }

  /// The share of the SMs that have a task, over all waves. A wave of parts counts for its length.
  [[nodiscard]] int busy_percent(std::int64_t m, const TileShares& shares) const;
  /// Whether the problem has fewer *pieces* than the SMs that should be busy. A piece is 64x64
  /// outputs over 256 of K, which is about the least that is worth a task.
  [[nodiscard]] bool is_smaller_than_card(std::int64_t m) const;
  /// Whether its own split keeps enough SMs busy, or need not.
  [[nodiscard]] bool fills_card(std::int64_t m) const;

  /// An estimate of what the second stage adds to a call.
  [[nodiscard]] std::int64_t summing_cycles(std::int64_t m, const TileShares& shares) const;
  /// The tasks of stage 0 or 1. With none, it is not launched.
  [[nodiscard]] std::int64_t tasks(std::size_t stage, std::int64_t m,
                                   const TileShares& shares) const;

  /// Enough for the parts of any M up to this one.
  [[nodiscard]] std::int64_t scratch_bytes(std::int64_t m) const;
  /// Whether a call that lacks that scratch is an error. Any other then leaves K whole, which loses
  /// only a part of its last wave.
  [[nodiscard]] bool needs_workspace(std::int64_t m) const;
};

}  // namespace blockjit
