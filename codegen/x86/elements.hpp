#pragma once

#include <array>
#include <functional>

#include "codegen/x86/assembler.hpp"

namespace blockjit::x86 {

/// `value` = the 8 elements of `source` as f32, exactly, NaN included. E4M3 goes through f16, and
/// so comes out times 2^kWidenedE4m3Exponent.
void widen(Assembler& as, const Ymm& value, const Operand& source, DType type, const Ymm& temp);
inline constexpr int kWidenedE4m3Exponent = -8;

/// Rounds f32 `value` to `type` and stores the 8 elements, or those in the address's mask. Clobbers
/// `value`.
void store_narrowed(Assembler& as, const Address& destination, const Ymm& value, DType type,
                    const std::array<Ymm, 2>& temps);

/// `value` = one element, as f32, in every lane.
void broadcast(Assembler& as, const Ymm& value, const RegExp& source, DType type, const Ymm& temp);

/// `value` = 8 scattered elements as f32. `address` may emit code to find a lane's element.
void gather(Assembler& as, const Ymm& value, const std::function<RegExp(int lane)>& address,
            DType type, const Ymm& temp);

/// A control for `vpshufb`. In each 128 bits, it puts byte j of the four lanes in the high bytes of
/// the first four 16-bit words, and byte j + 2 in those of the other four.
Lanes bytes_to_word_tops(int j);

/// Another, which puts the even 16-bit words of each 128 bits before the odd ones.
inline constexpr Lanes kEvenWordsFirst{0x05040100, 0x0D0C0908, 0x07060302, 0x0F0E0B0A,
                                       0x05040100, 0x0D0C0908, 0x07060302, 0x0F0E0B0A};

/// Copies one element through rax.
void copy_element(Assembler& as, const RegExp& destination, const RegExp& source, DType type);

/// Transposes the 4x4 matrix of 32-bit lanes in each 16 bytes of `rows`, and returns where its rows
/// now are, which is among `rows` and `temp`.
std::array<Ymm, 4> transpose_halves(Assembler& as, const std::array<Ymm, 4>& rows, const Ymm& temp);

/// The bits of 2^exponent in f32.
constexpr std::uint32_t power_of_two(int exponent) {
  return static_cast<std::uint32_t>(exponent + 127) << 23;
}

}  // namespace blockjit::x86
