#pragma once

#include <cstdint>
#include <string_view>

#include "tests/cuda_sim/machine/float_format.hpp"

namespace cuda_sim {

constexpr uint64_t low_bits(uint64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

struct Type {
  std::string_view name;
  int bits;  // Of one element. A predicate has 1.
  bool is_signed = false;
  const FloatFormat* format = nullptr;
  int count = 1;  // 2 for pairs such as f16x2.

  bool is_float() const { return format != nullptr; }
  bool is_predicate() const { return bits == 1; }
  int bytes() const { return bits * count / 8; }
};

// Null if there is no such type. The name has no dot.
const Type* find_type(std::string_view name);

// Extends a register's value from a type's width to 64 bits.
class Widen {
 public:
  explicit Widen(const Type& type)
      : mask_(low_bits(type.bits * type.count)),
        sign_(type.is_signed ? uint64_t{1} << (type.bits - 1) : 0) {}

  uint64_t operator()(uint64_t value) const { return ((value & mask_) ^ sign_) - sign_; }
  // A key whose unsigned order is the type's order.
  uint64_t rank(uint64_t value) const { return (value & mask_) ^ sign_; }

 private:
  uint64_t mask_;
  uint64_t sign_;
};

}  // namespace cuda_sim
