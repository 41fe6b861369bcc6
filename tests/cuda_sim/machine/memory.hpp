#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace cuda_sim {

enum class Space { kGeneric, kGlobal, kShared, kLocal, kConst, kParam };

// A NaN in every float format that has one.
inline constexpr uint8_t kPoison = 0xFF;

// The host must fault if it dereferences a generic address. The top byte holds the space, which is
// enough for x86. Arm ignores that byte, but with bit 55 set the address is the kernel's.
// A global address is its own generic address.
constexpr uint64_t window_of(Space space) {
  return static_cast<uint64_t>(space) << 56 | uint64_t{1} << 55;
}

struct Region {
  std::string name;
  uint64_t start = 0;
  uint64_t size = 0;

  bool holds(uint64_t address, uint64_t bytes) const {
    return address - start <= size && bytes <= size - (address - start);
  }
  std::string describe(uint64_t address) const;
};

// The variables of one shared, local, const or param space. Gaps keep an overrun of one from
// landing in the next.
class Layout {
 public:
  uint64_t add(const std::string& name, uint64_t size, uint64_t alignment);
  uint64_t next_start(uint64_t alignment) const;

  bool holds(uint64_t address, uint64_t bytes) const {
    for (const Region& region : regions_) {
      if (region.holds(address, bytes)) return true;
    }
    return false;
  }
  std::string describe(uint64_t address) const;

  const std::vector<Region>& regions() const { return regions_; }
  uint64_t end() const { return end_; }
  // What a GPU would need, with no gaps.
  uint64_t packed_size() const { return packed_size_; }

 private:
  std::vector<Region> regions_;
  uint64_t end_ = 0;
  uint64_t packed_size_ = 0;
};

// One device's allocations. No address is ever used twice, on any device.
class GlobalMemory {
 public:
  uint64_t allocate(const std::string& name, uint64_t size);
  // False if no allocation starts there.
  bool release(uint64_t address);
  void clear();

  // Null unless one allocation holds all the bytes.
  uint8_t* find(uint64_t address, uint64_t bytes) {
    if (recent_ == nullptr || !recent_->region.holds(address, bytes)) return search(address, bytes);
    return recent_->bytes.data() + (address - recent_->region.start);
  }
  std::string describe(uint64_t address) const;

 private:
  struct Allocation {
    Region region;
    std::vector<uint8_t> bytes;
  };
  uint8_t* search(uint64_t address, uint64_t bytes);

  std::unordered_map<uint64_t, Allocation> allocations_;
  Allocation* recent_ = nullptr;
};

}  // namespace cuda_sim
