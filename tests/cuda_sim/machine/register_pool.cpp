#include "tests/cuda_sim/machine/register_pool.hpp"

#include <algorithm>
#include <utility>

#include "tests/cuda_sim/machine/warp.hpp"

namespace cuda_sim {
namespace {

// ptxas starts a kernel that has setmaxnreg with as many registers as its bounds allow. 0 if it
// has none.
int registers_at_launch(const Kernel& kernel) {
  if (kernel.max_registers != 0) return kernel.max_registers / 8 * 8;
  if (kernel.min_blocks == 0) return 0;
  constexpr uint64_t kRegistersOfSm = 65536;
  const uint64_t required = volume(kernel.required_threads);
  // Each quarter of an SM has its own registers, for one warp of each warpgroup.
  const uint64_t threads = ((required != 0 ? required : kernel.max_threads) + 127) / 128 * 128;
  return std::min<uint64_t>(kRegistersOfSm / (threads * kernel.min_blocks) / 8 * 8, 256);
}

}  // namespace

void RegisterPool::reset(const Kernel& kernel, int warps) {
  shares_.assign(warps, {.counts = {registers_at_launch(kernel)}});
  free_ = 0;
}

bool RegisterPool::try_set(const Warp& warp, bool increases, int count) {
  const auto refuse = [&](const std::string& cause) {
    warp.fault(0, CUDA_ERROR_ILLEGAL_INSTRUCTION, cause);
  };
  Share& share = shares_[warp.index()];
  const int held = share.counts.back();
  if (held == 0) refuse("setmaxnreg needs a kernel with .maxnreg or .minnctapersm");
  if (std::cmp_greater_equal(warp.index() | (kWarpsInGroup - 1), shares_.size())) {
    refuse("setmaxnreg needs a whole warpgroup");
  }
  if (increases ? count < held : count > held) {
    refuse(join("setmaxnreg cannot ", increases ? "increase " : "decrease ", held, " registers to ",
                count));
  }
  if (count - held > free_) {
    share.wanted = count;
    return false;
  }
  free_ -= count - held;
  share.wanted = 0;
  share.counts.push_back(count);
  return true;
}

int RegisterPool::uneven_warpgroup() const {
  for (size_t warp = 0; warp < shares_.size(); ++warp) {
    const size_t group = warp / kWarpsInGroup;
    if (shares_[warp].counts != shares_[group * kWarpsInGroup].counts) return group;
  }
  return -1;
}

std::string RegisterPool::describe_waits() const {
  std::string text;
  for (size_t warp = 0; warp < shares_.size(); ++warp) {
    const Share& share = shares_[warp];
    if (share.wanted == 0) continue;
    text += join("\n  warp ", warp, " needs ", share.wanted - share.counts.back(),
                 " more registers a thread, and the pool has ", free_);
  }
  return text;
}

}  // namespace cuda_sim
