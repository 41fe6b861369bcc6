#pragma once

#include <cstdint>
#include <vector>

#include "tests/cuda_sim/machine/access.hpp"
#include "tests/cuda_sim/races/clock.hpp"

namespace cuda_sim {

// Remembers the last write to each byte of a block's shared memory, and the reads since. A new
// access that conflicts with one of those must happen after it, or the kernel faults. The order in
// which the simulator happened to run the two does not count.
class RaceCheck {
 public:
  // A point on a timeline.
  struct Stamp {
    Timeline timeline;
    Time time;
  };

  // With 0 bytes, nothing is checked.
  void reset(uint64_t bytes);

  // By some lanes of a warp of the cluster, which have just issued it. A copy that reports to an
  // mbarrier gives its place on that barrier's timeline.
  void note(Warp& warp, LaneMask lanes, Access access, uint64_t address, uint64_t size,
            const Stamp* landing = nullptr);

 private:
  static constexpr uint64_t kGrain = 16;

  struct Record {
    Stamp stamp;
    LaneMask lanes;
    int line;
    uint16_t bytes;  // A bit for each byte of the grain.
    uint8_t warp;    // In the cluster.
    Access access;
  };
  struct Grain {
    std::vector<Record> writes;
    std::vector<Record> reads;
  };

  static bool repeats(const Record& earlier, const Record& later);
  static void check(Warp& warp, const Record& earlier, const Record& later, uint64_t grain);
  [[noreturn]] static void report(Warp& warp, Record earlier, Record later, uint64_t grain,
                                  bool lacks_only_fence);
  static void supersede(std::vector<Record>& records, Record write);
  static void remember(std::vector<Record>& records, const Record& record);
  static void drop_repeats(std::vector<Record>& records);

  std::vector<Grain> grains_;
};

}  // namespace cuda_sim
