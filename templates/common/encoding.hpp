#pragma once

#include "templates/common/basics.hpp"

namespace blockjit::common {

/// How a type lays out its bits: what kernels know of a `DType`. They never see its name, so a
/// new row in the traits table needs no new kernel.
struct Encoding {
  int bits = 0;  ///< 0 stands for no type, as for the scales of a matrix that has none.
  int exponent_bits = 0;
  int mantissa_bits = 0;
  bool has_nan = false;
  bool has_infinity = false;
  float largest = 0;   ///< The largest finite value.
  float smallest = 0;  ///< The smallest value above zero.

  /// Then it is in two's complement, and has no bias.
  [[nodiscard]] BLOCKJIT_SHARED constexpr bool is_integer() const { return exponent_bits == 0; }
  [[nodiscard]] BLOCKJIT_SHARED constexpr int bias() const {
    return is_integer() ? 0 : (1 << (exponent_bits - 1)) - 1;
  }
  /// Every bit but the sign. If the type has a NaN, this is the one that kernels write.
  [[nodiscard]] BLOCKJIT_SHARED constexpr u32 magnitude_mask() const {
    return (1U << (exponent_bits + mantissa_bits)) - 1;
  }
  /// The bits of the lowest magnitude that is not finite. Every higher one is a NaN.
  [[nodiscard]] BLOCKJIT_SHARED constexpr u32 lowest_special() const {
    return has_infinity ? magnitude_mask() >> mantissa_bits << mantissa_bits
                        : magnitude_mask() + (has_nan ? 0 : 1);
  }
  /// Put a code's exponent and mantissa in an f16's fields, and that f16 is the code's value over
  /// this power of two, subnormals included. It is the quickest way to decode on most hardware.
  [[nodiscard]] BLOCKJIT_SHARED constexpr float f16_gain() const {
    return is_integer() ? 1 : static_cast<float>(1 << (15 - bias()));
  }
};

}  // namespace blockjit::common
