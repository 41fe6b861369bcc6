#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace cuda_sim {

// TMA and wgmma need not see what a thread wrote to shared memory until that thread has run
// fence.proxy.async. This remembers the last writer of each 16 bytes.
class ProxyFences {
 public:
  void reset(uint64_t bytes, uint64_t threads) {
    writes_.assign(bytes / kGrain + 1, {});
    fences_.assign(threads, 1);
  }

  void note_write(uint64_t address, uint32_t thread) {
    writes_[address / kGrain] = {thread, fences_[thread]};
  }
  void fence(uint32_t thread) { ++fences_[thread]; }

  // A thread whose write to these bytes has had no fence.
  std::optional<uint32_t> unfenced(uint64_t address, uint64_t size) const {
    for (uint64_t grain = address / kGrain; grain * kGrain < address + size; ++grain) {
      const Write& write = writes_[grain];
      if (write.fences == fences_[write.thread]) return write.thread;
    }
    return std::nullopt;
  }

 private:
  static constexpr uint64_t kGrain = 16;

  struct Write {
    uint32_t thread = 0;
    uint32_t fences = 0;
  };
  std::vector<Write> writes_;
  std::vector<uint32_t> fences_;
};

}  // namespace cuda_sim
