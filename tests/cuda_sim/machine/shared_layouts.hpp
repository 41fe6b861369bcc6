#pragma once

#include <cstdint>

// Where TMA and wgmma find a matrix in shared memory. cute_check.cpp compares these with CuTe's.

namespace cuda_sim {

// A swizzle of `span` bytes (32, 64 or 128) flips an address's bits from 4 up by those from 7 up.
// A span of 16 changes nothing.
constexpr uint32_t swizzle(uint32_t address, uint32_t span) {
  return address ^ (address >> 3 & (span - 16));
}

// A wgmma operand whose rows are contiguous in K.
class MatrixDescriptor {
 public:
  explicit constexpr MatrixDescriptor(uint64_t bits) : bits_(bits) {}

  // Whether the base offset and the reserved bits are all 0.
  constexpr bool is_simulated() const { return (bits_ & 0x3FFFC000C000C000) == 0; }

  constexpr uint32_t address(uint32_t row, uint32_t byte) const {
    const uint32_t mode = bits_ >> 62;
    const uint32_t span = mode == 0 ? 16 : 256 >> mode;
    const uint32_t across = mode == 0 ? byte / 16 * field(16) + byte % 16 : byte;
    return swizzle(field(0) + row / 8 * field(32) + row % 8 * span + across, span);
  }

 private:
  constexpr uint32_t field(int first_bit) const { return (bits_ >> first_bit & 0x3FFF) * 16; }

  uint64_t bits_;
};

}  // namespace cuda_sim
