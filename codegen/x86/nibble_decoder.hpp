#pragma once

#include <optional>

#include "codegen/x86/assembler.hpp"

namespace blockjit::x86 {

/// The E2M1 codes that one column has in a quad.
inline constexpr int kQuadNibbles = 8;
/// Twice an E2M1 value is a whole number from -12 to 12. Adding this makes it unsigned.
inline constexpr int kNibbleOffset = 12;
/// `NibbleDecoder::to_floats` is too large by 2 to this power: 2 for the doubling, and 2^24 for the
/// byte's place.
inline constexpr int kNibbleFloatExponent = 25;

/// The byte that an E2M1 code becomes.
enum class Nibbles { twice, twice_with_offset };

/// That byte for each of the 16 codes, as a table for `vpshufb`.
Address nibble_table(Assembler& as, Nibbles nibbles);

/// Turns a quad of E2M1 codes into bytes through a table, and those into f32. It makes no
/// subnormals, so it suits every vendor.
class NibbleDecoder {
 public:
  NibbleDecoder(Assembler& as, Nibbles nibbles) : as_(as), nibbles_(nibbles) {}

  /// Loads its constants into the registers from `first` up. The table must get one, and any others
  /// that do not fit are read from memory.
  void begin(int first);

  /// Looks up 4 of each lane's 8 codes: the even ones for half 0, and the odd ones for half 1.
  void to_bytes(const Vector& bytes, const RegExp& quad, int half);

  /// Converts byte j of each lane. It is first moved to the top of the lane, so that its sign is
  /// the lane's.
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
