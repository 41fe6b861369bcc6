#include "codegen/tile_grid.hpp"

#include <algorithm>
#include <utility>

#include "codegen/gpu_cycles.hpp"

namespace blockjit {
namespace {

constexpr std::int64_t kMostParts = 64;
/// Three waves of parts can be 75% full whatever the number of tiles. They bound the scratch.
constexpr std::int64_t kMostWavesOfParts = 3;
/// Up to this M, a GEMM that leaves K whole can be several times slower.
constexpr std::int64_t kLargestSmallM = 64;

// Estimates, which no card has confirmed.
/// A thread adds an output's parts one after another, with a few loads in flight.
constexpr std::int64_t kCyclesPerPart = 100;
/// The bytes of partial sums that one SM writes, and later reads, in a cycle.
constexpr std::int64_t kPartialSumRate = 8;

std::int64_t part_bytes(const TileGrid& grid, std::int64_t m) {
  return bytes_of(f32, std::min(m, grid.tile_m) * grid.tile_n);
}

}  // namespace

std::int64_t TileGrid::usable_sms() const {
  // A cluster must lie within one group of SMs. The groups' sizes are even, but differ from card
  // to card, so a larger cluster may leave one SM in 11 idle.
  const std::int64_t cluster = adds_in_cluster ? fixed_parts : tiles_in_pair;
  return std::max<std::int64_t>((cluster <= 2 ? sms : sms * 10 / 11) / cluster, 1) * cluster;
}

TileShares TileGrid::shares(std::int64_t m) const {
  if (fixed_parts != 0) return {.split_tiles = tiles(m), .parts = fixed_parts};
  const std::int64_t blocks = usable_sms() * residents;
  const std::int64_t left_over = tiles(m) % blocks;
  if (left_over == 0) return unsplit(m);
  const bool must_fill = !is_smaller_than_card(m);
  // Less is better: being too idle comes first, and then the cycles after the full waves.
  const auto rank = [&](const TileShares& one) {
    const std::int64_t task = ceil_div(steps, one.parts) * step_cycles + task_cycles;
    return std::pair(must_fill && busy_percent(m, one) < kLeastBusyPercent,
                     ceil_div(left_over * one.parts, blocks) * task + summing_cycles(m, one));
  };
  TileShares best = unsplit(m);
  auto best_rank = rank(best);
  const std::int64_t most = std::min({steps, kMostParts, kMostWavesOfParts * blocks / left_over});
  for (std::int64_t parts = 2; parts <= most; ++parts) {
    const TileShares next{tiles(m) - left_over, left_over, parts};
    if (const auto next_rank = rank(next); next_rank < best_rank) {
      best = next;
      best_rank = next_rank;
    }
  }
  return best;
}

int TileGrid::busy_percent(std::int64_t m, const TileShares& shares) const {
  const std::int64_t usable = usable_sms();
  // In waves of parts.
  const std::int64_t waves = ceil_div(shares.whole_tiles, usable) * shares.parts +
                             ceil_div(shares.split_tiles * shares.parts, usable);
  const std::int64_t real_tiles = ceil_div(m, tile_m) * ceil_div(n, tile_n);
  return static_cast<int>(real_tiles * shares.parts * 100 / (waves * sms));
}

bool TileGrid::is_smaller_than_card(std::int64_t m) const {
  constexpr std::int64_t kPieceK = 256;
  const std::int64_t across = ceil_div(n, kSmallestSide) * ceil_div(k, kPieceK);
  return ceil_div(m, kSmallestSide) < ceil_div(sms * kLeastBusyPercent / 100, across);
}

bool TileGrid::fills_card(std::int64_t m) const {
  return is_smaller_than_card(m) || busy_percent(m, shares(m)) >= kLeastBusyPercent;
}

std::int64_t TileGrid::summing_cycles(std::int64_t m, const TileShares& shares) const {
  if (adds_in_cluster || shares.split_tiles == 0) return 0;
  return kLaunchCycles + shares.parts * kCyclesPerPart +
         shares.split_tiles * shares.parts * part_bytes(*this, m) / (sms * kPartialSumRate);
}

std::int64_t TileGrid::tasks(std::size_t stage, std::int64_t m, const TileShares& shares) const {
  if (stage == 0) return shares.tasks();
  return shares.split_tiles * ceil_div(std::min(m, tile_m) * tile_n, kOutputsPerSum);
}

std::int64_t TileGrid::scratch_bytes(std::int64_t m) const {
  if (adds_in_cluster || steps == 1) return 0;
  if (fixed_parts != 0) return tiles(m) * fixed_parts * part_bytes(*this, m);
  const std::int64_t most_tasks = kMostWavesOfParts * usable_sms() * residents;
  return std::min(tiles(m) * std::min(steps, kMostParts), most_tasks) * part_bytes(*this, m);
}

bool TileGrid::needs_workspace(std::int64_t m) const {
  return fixed_parts != 0 || (m <= kLargestSmallM && shares(m).split_tiles != 0);
}

}  // namespace blockjit
