#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

/// Moves byte j of each lane to its top, and clears the others.
Lanes pick_byte(int j) {
  Lanes control{};
  for (int lane = 0; lane < kYmmLanes; ++lane) {
    control[lane] = static_cast<std::uint32_t>(4 * (lane % 4) + j) << 24 | 0x00808080;
  }
  return control;
}

}  // namespace

Address nibble_table(Assembler& as, Nibbles nibbles) {
  constexpr std::array kTwice{0, 1, 2, 3, 4, 6, 8, 12};
  const int offset = nibbles == Nibbles::twice_with_offset ? kNibbleOffset : 0;
  Lanes table{};
  for (int byte = 0; byte < kYmmBytes; ++byte) {
    const int value = offset + ((byte & 8) == 0 ? kTwice[byte % 8] : -kTwice[byte % 8]);
    table[byte / 4] |= static_cast<std::uint32_t>(value & 0xFF) << (8 * (byte % 4));
  }
  return as.constant(table);
}

void NibbleDecoder::begin(int first) {
  first_ = first;
  const int needed = nibbles_ == Nibbles::twice ? kConstants : kPickByte1;
  for (int constant = 0; constant < needed; ++constant) {
    if (const auto held = in_register(constant)) as_.vmovaps(*held, in_memory(constant));
  }
}

void NibbleDecoder::to_bytes(const Vector& bytes, const RegExp& quad, int half) {
  if (const auto mask = in_register(kLowNibbles); mask && half == 0) {
    as_.and_bits(bytes, *mask, ptr[quad]);
  } else {
    as_.vmovups(bytes, ptr[quad]);
    if (half == 1) as_.vpsrlw(bytes, bytes, 4);
    with(kLowNibbles, [&](const Operand& low) { as_.and_bits(bytes, bytes, low); });
  }
  as_.vpshufb(bytes, as_.vector(first_ + kTable), bytes);
}

void NibbleDecoder::to_floats(const Vector& floats, const Vector& bytes, int j) {
  if (j == 0) {
    as_.vpslld(floats, bytes, 24);
  } else if (j == 3) {
    with(kTopByte, [&](const Operand& mask) { as_.and_bits(floats, bytes, mask); });
  } else {
    with(j == 1 ? kPickByte1 : kPickByte2,
         [&](const Operand& control) { as_.vpshufb(floats, bytes, control); });
  }
  as_.vcvtdq2ps(floats, floats);
}

Address NibbleDecoder::in_memory(int constant) const {
  if (constant == kTable) return nibble_table(as_, nibbles_);
  if (constant == kLowNibbles) return as_.splat(0x0F0F0F0F);
  if (constant == kTopByte) return as_.splat(0xFF000000);
  return as_.constant(pick_byte(constant == kPickByte1 ? 1 : 2));
}

std::optional<Vector> NibbleDecoder::in_register(int constant) const {
  if (first_ + constant >= as_.registers()) return std::nullopt;
  return as_.vector(first_ + constant);
}

void NibbleDecoder::with(Constant constant, const std::function<void(const Operand&)>& use) const {
  if (const auto held = in_register(constant)) {
    use(*held);
  } else {
    use(in_memory(constant));
  }
}

}  // namespace blockjit::x86
