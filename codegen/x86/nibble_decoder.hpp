#pragma once

#include <optional>

#include "codegen/x86/assembler.hpp"

namespace blockjit::x86 {

/// The E2M1 codes of one column in a quad.
inline constexpr int kQuadNibbles = 8;
/// What makes twice any E2M1 value unsigned.
inline constexpr int kNibbleOffset = 12;
/// The power of two by which `NibbleDecoder::to_floats` is too large.
inline constexpr int kNibbleFloatExponent = 25;

/// The byte that an E2M1 code becomes.
enum class Nibbles { twice, twice_with_offset };

/// For `vpshufb`.
Address nibble_table(Assembler& as, Nibbles nibbles);

/// Turns a quad of E2M1 codes into bytes through a table, and those into f32. It makes no
/// subnormals, so it suits every vendor.
class NibbleDecoder {
 public:
  NibbleDecoder(Assembler& as, Nibbles nibbles) : as_(as), nibbles_(nibbles) {}

  /// Loads its constants into the registers from `first` up, as far as they go. It needs one.
  void begin(int first);

  /// Half 0 is each lane's even codes, and half 1 its odd ones.
  void to_bytes(const Vector& bytes, const RegExp& quad, int half);

  /// Byte j of each lane, by way of the top of the lane, where it keeps its sign.
  void to_floats(const Vector& floats, const Vector& bytes, int j);

 private:
  enum Constant { kTable, kLowNibbles, kPickByte1, kPickByte2, kTopByte, kConstants };

  [[nodiscard]] Address in_memory(int constant) const;
  [[nodiscard]] std::optional<Vector> in_register(int constant) const;
  void with(Constant constant, const std::function<void(const Operand&)>& use) const;

  Assembler& as_;
  Nibbles nibbles_;
  int first_ = 0;
};

}  // namespace blockjit::x86
