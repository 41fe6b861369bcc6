// Logic, shifts, bit fields and byte permutes.

#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

template <size_t kSources, class Op>
Action logic(Decoder& d) {
  return d.type().is_predicate() ? maskwise<kSources>(d, Op{}) : lanewise<kSources>(d, Op{});
}

Action lop3(Decoder& d) {
  d.require("b32");
  return lanewise<4>(d, [](uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
    uint64_t result = 0;
    for (int row = 0; row < 8; ++row) {
      const uint64_t term = (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
      result |= term & -(table >> row & 1);
    }
    return result;
  });
}

// A count beyond the width shifts everything out. It does not wrap as on x86.
Action shl(Decoder& d) {
  integer_type(d);
  return lanewise<2>(d, [](uint64_t a, uint32_t count) { return count < 64 ? a << count : 0; });
}

Action shr(Decoder& d) {
  const Type type = integer_type(d);
  const Widen widen(type);
  if (type.is_signed) {
    return lanewise<2>(d, [=](uint64_t a, uint32_t count) {
      return static_cast<int64_t>(widen(a)) >> std::min(count, 63U);
    });
  }
  return lanewise<2>(
      d, [=](uint64_t a, uint32_t count) { return count < 64 ? widen(a) >> count : 0; });
}

Action shf(Decoder& d) {
  const bool left = d.require_any({"r", "l"}) == 1;
  const bool clamp = d.require_any({"wrap", "clamp"}) == 1;
  d.require("b32");
  return lanewise<3>(d, [=](uint32_t low, uint64_t high, uint32_t count) {
    count = clamp ? std::min(count, 32U) : count & 31;
    const uint64_t both = high << 32 | low;
    return left ? both << count >> 32 : both >> count;
  });
}

Action bfe(Decoder& d) {
  const Type type = integer_type(d);
  const Widen widen(type);
  return lanewise<3>(
      d,
      [widen, is_signed = type.is_signed](uint64_t a, uint8_t start, uint8_t length) -> uint64_t {
        const uint64_t mask = low_bits(length);
        if (!is_signed) return start < 64 ? widen(a) >> start & mask : 0;
        if (length == 0) return 0;
        const uint64_t field = static_cast<int64_t>(widen(a)) >> std::min<int>(start, 63);
        return (field >> std::min(length - 1, 63) & 1) != 0 ? field | ~mask : field & mask;
      });
}

Action bfi(Decoder& d) {
  integer_type(d);
  return lanewise<4>(d, [](uint64_t field, uint64_t into, uint8_t start, uint8_t length) {
    if (start >= 64) return into;
    const uint64_t mask = low_bits(length) << start;
    return (into & ~mask) | (field << start & mask);
  });
}

Action prmt(Decoder& d) {
  d.require("b32");
  return lanewise<3>(d, [](uint32_t low, uint64_t high, uint64_t selectors) {
    const uint64_t bytes = high << 32 | low;
    uint64_t result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
      const uint64_t byte = bytes >> (8 * (selectors & 7)) & 0xFF;
      const bool sign_only = (selectors & 8) != 0;
      result |= (sign_only ? (byte >> 7) * 0xFF : byte) << (8 * i);
    }
    return result;
  });
}

Action clz(Decoder& d) {
  const int bits = integer_type(d).bits;
  return lanewise<1>(d, [=](uint64_t a) { return bits - std::bit_width(a & low_bits(bits)); });
}

Action bfind(Decoder& d) {
  const bool as_shift = d.take("shiftamt");
  const Type type = integer_type(d);
  return lanewise<1>(d, [=, widen = Widen(type)](uint64_t a) {
    a = widen(a);
    if (type.is_signed && a >> 63 != 0) a = ~a;
    const int highest = 63 - std::countl_zero(a);
    return as_shift && a != 0 ? type.bits - 1 - highest : highest;
  });
}

Action popc(Decoder& d) {
  const uint64_t mask = low_bits(integer_type(d).bits);
  return lanewise<1>(d, [=](uint64_t a) { return std::popcount(a & mask); });
}

Action brev(Decoder& d) {
  const int bits = integer_type(d).bits;
  return lanewise<1>(d, [=](uint64_t a) {
    uint64_t result = 0;
    for (int i = 0; i < bits; ++i) result = result << 1 | (a >> i & 1);
    return result;
  });
}

}  // namespace

std::span<const Row> bit_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"and", logic<2, std::bit_and<>>},
      {"or", logic<2, std::bit_or<>>},
      {"xor", logic<2, std::bit_xor<>>},
      {"not", logic<1, std::bit_not<>>},
      {"lop3", lop3},
      {"shl", shl},
      {"shr", shr},
      {"shf", shf},
      {"bfe", bfe},
      {"bfi", bfi},
      {"prmt", prmt},
      {"clz", clz},
      {"bfind", bfind},
      {"popc", popc},
      {"brev", brev},
  });
  return kRows;
}

}  // namespace cuda_sim
