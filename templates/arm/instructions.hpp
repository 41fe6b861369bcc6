// The AArch64 instructions that plain vector code cannot express.
//
// They are declared as LLVM's intrinsics, because the templates have no <arm_neon.h>, and because
// one bitcode file serves every Arm target. A kernel needs only the features of those it reaches.
#pragma once

#include "templates/cpu/vectors.hpp"

namespace blockjit::arm {

using namespace cpu;  // NOLINT(google-build-using-namespace): these are one set of templates.

// One register, by the type of its lanes.
using U8x16 = Vector<u8, 16>;
using U16x8 = Vector<u16, 8>;
using U32x4 = Vector<u32, 4>;
using I32x4 = Vector<int, 4>;
using U64x2 = Vector<u64, 2>;
using F32x4 = Vector<float, 4>;
using Bf16x8 = Vector<__bf16, 8>;

/// Looks up each byte of `indices`. One past the table gives 0.
U8x16 tbl(U8x16 table, U8x16 indices) __asm__("llvm.aarch64.neon.tbl1.v16i8");
/// The same, but one past the table gives that byte of `others`.
U8x16 tbx(U8x16 others, U8x16 table, U8x16 indices) __asm__("llvm.aarch64.neon.tbx1.v16i8");

/// Each lane adds the dot product of that lane's elements in `a` and `b`.
F32x4 bfdot(F32x4 sums, Bf16x8 a, Bf16x8 b) __asm__("llvm.aarch64.neon.bfdot.v4f32.v8bf16");
I32x4 sdot(I32x4 sums, U8x16 a, U8x16 b) __asm__("llvm.aarch64.neon.sdot.v4i32.v16i8");

/// Each lane adds the product of its first (b) or its second (t) elements. Unlike `bfdot`, these
/// are IEEE operations, which keep subnormals.
F32x4 bfmlalb(F32x4 sums, Bf16x8 a, Bf16x8 b) __asm__("llvm.aarch64.neon.bfmlalb");
F32x4 bfmlalt(F32x4 sums, Bf16x8 a, Bf16x8 b) __asm__("llvm.aarch64.neon.bfmlalt");

/// Lane 2i + j adds the dot product of half i of `a` and half j of `b`.
F32x4 bfmmla(F32x4 sums, Bf16x8 a, Bf16x8 b) __asm__("llvm.aarch64.neon.bfmmla");
I32x4 smmla(I32x4 sums, U8x16 a, U8x16 b) __asm__("llvm.aarch64.neon.smmla.v4i32.v16i8");

/// Interleaves the lanes of the lower (0) or the upper (1) halves of two registers.
template <int kHalf, typename T, int kCount>
Vector<T, kCount> zip(Vector<T, kCount> first, Vector<T, kCount> second) {
  constexpr auto kSource = [](int i) { return i % 2 * kCount + kHalf * kCount / 2 + i / 2; };
  return shuffle<kCount, kSource>(first, second);
}

/// Interleaves the even (0) or the odd (1) lanes of two registers.
template <int kParity, typename T, int kCount>
Vector<T, kCount> trn(Vector<T, kCount> first, Vector<T, kCount> second) {
  constexpr auto kSource = [](int i) { return i % 2 * kCount + i / 2 * 2 + kParity; };
  return shuffle<kCount, kSource>(first, second);
}

/// The lower (0) or the upper (1) half of `first`, and then that of `second`.
template <int kHalf, typename Register>
Register join_halves(Register first, Register second) {
  return reinterpret<Register>(zip<kHalf>(reinterpret<U64x2>(first), reinterpret<U64x2>(second)));
}

}  // namespace blockjit::arm

/// Before a loop with a constant count. Once it is unrolled, the arrays that it indexes are
/// registers.
#define BLOCKJIT_UNROLL _Pragma("clang loop unroll(full)")
