#include "tests/cuda_sim/machine/memory.hpp"

#include <algorithm>
#include <atomic>

#include "tests/cuda_sim/error.hpp"

namespace cuda_sim {
namespace {

constexpr uint64_t kGap = 256;

// Each allocation has a 32 GiB range to itself, and starts well inside it, so a stray address
// still names its allocation. The start has cuMemAlloc's promised alignment and no more.
constexpr int kRangeBits = 35;
constexpr uint64_t kStartInRange = (uint64_t{1} << 33) + 256;
constexpr uint64_t kLargestAllocation = uint64_t{1} << 32;

uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

}  // namespace

std::string Region::describe(uint64_t address) const {
  return join("offset ", static_cast<int64_t>(address - start), " of ", name, ", which has ", size,
              " bytes");
}

uint64_t Layout::next_start(uint64_t alignment) const { return round_up(end_ + kGap, alignment); }

uint64_t Layout::add(const std::string& name, uint64_t size, uint64_t alignment) {
  const uint64_t start = next_start(alignment);
  regions_.push_back({name, start, size});
  end_ = start + size;
  packed_size_ = round_up(packed_size_, alignment) + size;
  return start;
}

std::string Layout::describe(uint64_t address) const {
  if (regions_.empty()) return "the kernel has no such memory";
  const Region* nearest = &regions_.front();
  for (const Region& region : regions_) {
    if (address >= region.start - kGap / 2) nearest = &region;
  }
  return nearest->describe(address);
}

uint64_t GlobalMemory::allocate(const std::string& name, uint64_t size) {
  if (size > kLargestAllocation) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, size, " bytes is over the limit of ", kLargestAllocation);
  }
  static std::atomic<uint64_t> next_range = window_of(Space::kGlobal) >> kRangeBits;
  const uint64_t range = next_range++;
  const uint64_t start = (range << kRangeBits) + kStartInRange;
  allocations_.emplace(range, Allocation{{name, start, size}, std::vector<uint8_t>(size, kPoison)});
  return start;
}

bool GlobalMemory::release(uint64_t address) {
  const auto found = allocations_.find(address >> kRangeBits);
  if (found == allocations_.end() || found->second.region.start != address) return false;
  allocations_.erase(found);
  recent_ = nullptr;
  return true;
}

void GlobalMemory::clear() {
  allocations_.clear();
  recent_ = nullptr;
}

uint8_t* GlobalMemory::search(uint64_t address, uint64_t bytes) {
  const auto found = allocations_.find(address >> kRangeBits);
  if (found == allocations_.end() || !found->second.region.holds(address, bytes)) return nullptr;
  recent_ = &found->second;
  return recent_->bytes.data() + (address - recent_->region.start);
}

std::string GlobalMemory::describe(uint64_t address) const {
  const auto found = allocations_.find(address >> kRangeBits);
  if (found != allocations_.end()) return found->second.region.describe(address);
  if (address < window_of(Space::kGlobal)) return "a host or null pointer";
  return "freed memory, another device's memory or a wild pointer";
}

}  // namespace cuda_sim
