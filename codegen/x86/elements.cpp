#include "codegen/x86/elements.hpp"

#include "codegen/fail.hpp"

namespace blockjit::x86 {
namespace {

Xmm low_half(const Ymm& vector) { return Xmm(vector.getIdx()); }

void widen_e4m3(Assembler& as, const Ymm& value, const Operand& source, const Ymm& temp) {
  const Xmm halves = low_half(value);
  const Xmm is_nan = low_half(temp);
  as.vpmovsxbw(halves, source);
  as.vpsllw(halves, halves, 7);
  as.vpand(is_nan, halves, as.splat(0x3F803F80));
  as.vpcmpeqw(is_nan, is_nan, as.splat(0x3F803F80));
  as.vpand(halves, halves, as.splat(0xBF80BF80));
  as.vpor(halves, halves, is_nan);
  as.vcvtph2ps(value, halves);
}

void widen_e8m0(Assembler& as, const Ymm& value, const Operand& source, const Ymm& temp) {
  as.vpmovzxbd(value, source);
  as.vpcmpeqd(temp, value, as.splat(0xFF));
  as.vpslld(value, value, 23);
  as.vpmaxud(value, value, as.splat(0x00400000));  // Byte 0 is 2^-127, a subnormal.
  as.vpor(value, value, temp);
}

// Rounds to nearest even in integers. A NaN is replaced first, as the carry could make it zero.
void store_bf16(Assembler& as, const Address& destination, const Ymm& value,
                const std::array<Ymm, 2>& temps) {
  const auto& [is_nan, odd] = temps;
  as.vcmpunordps(is_nan, value, value);
  as.vblendvps(value, value, as.splat(0x7FC00000), is_nan);
  as.vpsrld(odd, value, 16);
  as.vpand(odd, odd, as.splat(1));
  as.vpaddd(value, value, as.splat(0x7FFF));
  as.vpaddd(value, value, odd);
  as.vpsrld(value, value, 16);
  as.vextracti128(low_half(odd), value, 1);
  as.vpackusdw(low_half(value), low_half(value), low_half(odd));
  if (destination.getOpmaskIdx() == 0) {
    as.vmovdqu(destination, low_half(value));
  } else {
    as.vmovdqu16(destination, low_half(value));
  }
}

}  // namespace

void widen(Assembler& as, const Ymm& value, const Operand& source, DType type, const Ymm& temp) {
  if (type == f32) {
    as.vmovups(value, source);
  } else if (type == f16) {
    as.vcvtph2ps(value, source);
  } else if (type == bf16) {
    as.vpmovzxwd(value, source);
    as.vpslld(value, value, 16);
  } else if (type == int8) {
    as.vpmovsxbd(value, source);
    as.vcvtdq2ps(value, value);
  } else if (type == e4m3) {
    widen_e4m3(as, value, source, temp);
  } else if (type == e8m0) {
    widen_e8m0(as, value, source, temp);
  } else {
    fail(ErrorCode::system, "the x86 GEMMs cannot widen {}", to_string(type));
  }
}

void store_narrowed(Assembler& as, const Address& destination, const Ymm& value, DType type,
                    const std::array<Ymm, 2>& temps) {
  constexpr int kRoundToNearestEven = 0;
  if (type == f32) {
    as.vmovups(destination, value);
  } else if (type == f16) {
    as.vcvtps2ph(destination, value, kRoundToNearestEven);
  } else {
    store_bf16(as, destination, value, temps);
  }
}

void broadcast(Assembler& as, const Ymm& value, const RegExp& source, DType type, const Ymm& temp) {
  if (type == f32) {
    as.vbroadcastss(value, ptr[source]);
    return;
  }
  if (byte_size(type) == 2) {
    as.vpbroadcastw(low_half(value), ptr[source]);
  } else {
    as.vpbroadcastb(low_half(value), ptr[source]);
  }
  widen(as, value, low_half(value), type, temp);
}

void gather(Assembler& as, const Ymm& value, const std::function<RegExp(int lane)>& address,
            DType type, const Ymm& temp) {
  const Xmm low = low_half(value);
  const Xmm high = low_half(temp);
  as.zero(low);
  if (type == f32) as.zero(high);
  for (int lane = 0; lane < kYmmLanes; ++lane) {
    const Address element = ptr[address(lane)];
    if (type == f32) {
      const Xmm& half = lane < kYmmLanes / 2 ? low : high;
      as.vpinsrd(half, half, element, lane % (kYmmLanes / 2));
    } else if (byte_size(type) == 2) {
      as.vpinsrw(low, low, element, lane);
    } else {
      as.vpinsrb(low, low, element, lane);
    }
  }
  if (type == f32) {
    as.vinserti128(value, value, high, 1);
  } else {
    widen(as, value, low, type, temp);
  }
}

Lanes bytes_to_word_tops(int j) {
  Lanes control{};
  for (int lane = 0; lane < kYmmLanes; ++lane) {
    const auto byte = static_cast<std::uint32_t>(j + (lane & 2) + 8 * (lane & 1));
    control[lane] = (byte + 4) << 24 | byte << 8 | 0x00800080;
  }
  return control;
}

void copy_element(Assembler& as, const RegExp& destination, const RegExp& source, DType type) {
  const Xbyak::Reg element = rax.changeBit(8 * byte_size(type));
  as.mov(element, ptr[source]);
  as.mov(ptr[destination], element);
}

std::array<Ymm, 4> transpose_halves(Assembler& as, const std::array<Ymm, 4>& rows,
                                    const Ymm& temp) {
  const auto& [a, b, c, d] = rows;
  as.vpunpckldq(temp, a, b);
  as.vpunpckhdq(a, a, b);
  as.vpunpckldq(b, c, d);
  as.vpunpckhdq(c, c, d);
  as.vpunpcklqdq(d, temp, b);
  as.vpunpckhqdq(temp, temp, b);
  as.vpunpcklqdq(b, a, c);
  as.vpunpckhqdq(a, a, c);
  return {d, temp, b, a};
}

}  // namespace blockjit::x86
