#pragma once

#include <string>
#include <vector>

#include "tests/cuda_sim/machine/program.hpp"

namespace cuda_sim {

// The registers that a block's warps trade with setmaxnreg. Counts are those of one thread.
class RegisterPool {
 public:
  void reset(const Kernel& kernel, int warps);

  // False while the pool has too few.
  bool try_set(const Warp& warp, bool increases, int count);
  // A warpgroup whose warps have not all made the same requests, or -1.
  int uneven_warpgroup() const;
  std::string describe_waits() const;

 private:
  static constexpr int kWarpsInGroup = 4;

  struct Share {
    std::vector<int> counts;  // At the launch, and after each request.
    int wanted = 0;           // While it waits.
  };

  std::vector<Share> shares_;
  int free_ = 0;
};

}  // namespace cuda_sim
