// The constants here are estimates from published rates. None has been fitted to a card.

#include "codegen/cuda/sm90_cost.hpp"

#include <algorithm>
#include <utility>

#include "codegen/cuda/gemm_planner.hpp"
#include "codegen/gpu_cycles.hpp"

namespace blockjit::cuda {
namespace {

/// The bytes that one SM moves in a cycle.
constexpr std::int64_t kSharedRate = 128;
constexpr std::int64_t kPortRate = 48;  ///< To or from the L2.

/// The weights that one SM decodes in a cycle.
constexpr std::int64_t kDecodeRate = 40;

/// In cycles.
constexpr std::int64_t kMultiplyLatency = 150;

struct Limit {
  std::int64_t cycles;
  std::string_view name;
};

class Model {
 public:
  Model(const GemmSpec& spec, const TargetInfo& gpu, const Sm90Tiling& tiling, std::int64_t m)
      : spec_(spec), gpu_(gpu), tiling_(tiling), m_(m) {}

  [[nodiscard]] TileGrid grid() const {
    return {.tile_m = tiling_.m,
            .tile_n = tiling_.n,
            .n = spec_.n,
            .k = spec_.k,
            .steps = ceil_div(spec_.k, tiling_.step),
            .tiles_in_pair = tiling_.tiles_in_pair,
            .fixed_parts = tiling_.splits == 1 ? 0 : tiling_.splits,
            .adds_in_cluster = tiling_.output == Output::cluster,
            .sms = gpu_.nominal_sms,
            .step_cycles = std::max(multiplying(), tiling_.stage_bytes / kPortRate),
            .task_cycles = kMultiplyLatency};
  }

  [[nodiscard]] Sm90Cost total() const {
    const TileGrid tiles = grid();
    const TileShares shares = tiles.shares(m_);
    const std::int64_t sms = tiles.usable_sms();
    const std::int64_t traffic = memory_traffic() / (tiles.tiles(m_) * tiles.steps);
    Sm90Cost cost{.cycles = kLaunchCycles + kLoadLatency + tiles.summing_cycles(m_, shares),
                  .tasks = shares.tasks(),
                  .bound = {}};
    if (tiles.adds_in_cluster) cost.cycles += kLoadLatency;
    const auto add_waves = [&](std::int64_t tasks, std::int64_t steps) {
      if (tasks == 0) return;
      const Limit first = wave(std::min(tasks, sms), steps, traffic);
      if (cost.waves == 0) cost.bound = first.name;
      cost.waves += ceil_div(tasks, sms);
      cost.cycles += tasks / sms * first.cycles;
      if (tasks % sms != 0) cost.cycles += wave(tasks % sms, steps, traffic).cycles;
    };
    add_waves(shares.whole_tiles, tiles.steps);
    // The parts of a wave share less in the L2 cache than whole tiles, and their sums crowd it.
    const std::int64_t part_steps = ceil_div(tiles.steps, shares.parts);
    add_waves(shares.split_tiles * shares.parts,
              part_steps + (tiles.adds_in_cluster ? 0 : part_steps / 8));
    return cost;
  }

 private:
  /// One task on each of `busy` SMs. Each step moves `traffic` bytes to or from memory.
  [[nodiscard]] Limit wave(std::int64_t busy, std::int64_t steps, std::int64_t traffic) const {
    // Rows past M are made up by TMA, and not read.
    const std::int64_t fetched =
        tiling_.stage_bytes - std::max<std::int64_t>(tiling_.m - m_, 0) * tiling_.activation_bytes;
    // A block of a pair gets half of its activations from the other's loads.
    const std::int64_t shared =
        (tiling_.tiles_in_pair - 1) * std::min(tiling_.m, m_) * tiling_.activation_bytes / 2;
    const std::int64_t from_l2 =
        std::max(fetched / kPortRate, (fetched - shared) * busy / gpu_.l2_rate);
    const auto limits = {Limit{steps * multiplying(), "the tensor cores"},
                         Limit{steps * shared_traffic() / kSharedRate, "shared memory"},
                         Limit{steps * from_l2, "the L2 cache"},
                         Limit{steps * kLoadLatency / (tiling_.stages - 1), "too few stages"},
                         Limit{steps * traffic * busy / gpu_.memory_rate, "memory"}};
    Limit worst = std::ranges::max(limits, {}, &Limit::cycles);
    // The others never hide behind it entirely.
    std::int64_t others = -worst.cycles;
    for (const Limit& limit : limits) others += limit.cycles;
    worst.cycles += others / 16 + writing();
    return worst;
  }

  /// One step. A warpgroup of `wgmma` waits for each band and then scales it, which only another
  /// warpgroup's band can hide.
  [[nodiscard]] std::int64_t multiplying() const {
    const std::int64_t products = tiling_.m * tiling_.n * tiling_.step / gpu_.multiply_rate;
    if (tiling_.loop == MainLoop::block_scaled)
      return std::max(products * traits(spec_.b.element()).bits / 4, kMultiplyLatency);
    if (tiling_.loop == MainLoop::weight_only) {
      const std::int64_t decoding = spec_.b.scaled() ? tiling_.n * tiling_.step / kDecodeRate : 0;
      // 16-bit products take twice as long as FP8's.
      return std::max(2 * products, decoding) +
             (std::min(2 * products, decoding) / 4 + kMultiplyLatency) * 4 / tiling_.warps();
    }
    const bool scales_each_sum =
        scale_run(tiling_.is_swapped ? spec_.a : spec_.b, tiling_.wide()) % 8 != 0;
    const std::int64_t scaling = tiling_.accumulators_per_thread() * (scales_each_sum ? 2 : 1);
    const std::int64_t warpgroups = tiling_.warps() / 4;
    return std::max(products, products / warpgroups + tiling_.bands() * kMultiplyLatency + scaling);
  }

  /// One step is written once. `wgmma` reads the wide rows again for each 64 tall ones, and
  /// `mma.sync` reads both for each warp that uses them.
  [[nodiscard]] std::int64_t shared_traffic() const {
    const std::int64_t wide_reads =
        tiling_.loop == MainLoop::block_scaled ? tiling_.warps_down : tiling_.tall() / 64;
    return tiling_.stage_bytes + tiling_.tall() * tiling_.warps_across * tiling_.weight_bytes +
           tiling_.wide() * wide_reads * tiling_.activation_bytes;
  }

  /// The whole call's, if the L2 holds what is read again.
  [[nodiscard]] std::int64_t memory_traffic() const {
    return bytes_of(spec_.a.element(), m_ * spec_.k) +
           bytes_of(spec_.b.element(), spec_.n * spec_.k) + bytes_of(spec_.out, m_ * spec_.n);
  }

  /// One task's accumulators. The tensor cores stand still meanwhile.
  [[nodiscard]] std::int64_t writing() const {
    const std::int64_t count = std::min(tiling_.m, m_) * tiling_.n;
    if (tiling_.box_bytes != 0) return kMultiplyLatency + bytes_of(spec_.out, count) / kSharedRate;
    return kMultiplyLatency + bytes_of(f32, count) / kPortRate;
  }

  const GemmSpec& spec_;
  const TargetInfo& gpu_;
  const Sm90Tiling& tiling_;
  std::int64_t m_;
};

}  // namespace

TargetInfo card_with(Target target, int sms) {
  TargetInfo card = target_info(target);
  card.l2_rate = std::max(card.l2_rate * sms / card.nominal_sms, 1);
  card.memory_rate = std::max(card.memory_rate * sms / card.nominal_sms, 1);
  card.nominal_sms = sms;
  return card;
}

TileGrid sm90_grid(const GemmSpec& spec, const TargetInfo& gpu, const Sm90Tiling& tiling) {
  return Model(spec, gpu, tiling, tiling.m).grid();
}

Sm90Cost sm90_cost(const GemmSpec& spec, const TargetInfo& gpu, const Sm90Tiling& tiling,
                   std::int64_t m) {
  return Model(spec, gpu, tiling, m).total();
}

std::int64_t tiles_down(const TargetInfo& gpu, const Sm90Tiling& tiling) {
  return std::ranges::min({4, 8, 16}, {}, [&](int down) {
    return down * tiling.m + ceil_div(gpu.nominal_sms, down) * tiling.n;
  });
}

}  // namespace blockjit::cuda
