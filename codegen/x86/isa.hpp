#pragma once

#include "codegen/target_table.hpp"

namespace blockjit::x86 {

/// Each has the instructions of those before it.
enum class Isa { avx2, avx512, avx512_bf16, amx };

inline Isa isa_of(Target target) {
  if (has_feature(target, "amx-bf16")) return Isa::amx;
  if (has_feature(target, "avx512bf16")) return Isa::avx512_bf16;
  return has_feature(target, "avx512f") ? Isa::avx512 : Isa::avx2;
}

constexpr bool is_wide(Isa isa) { return isa != Isa::avx2; }
/// Of f32, in its widest vector.
constexpr int lanes_of(Isa isa) { return is_wide(isa) ? 16 : 8; }
constexpr int registers_of(Isa isa) { return is_wide(isa) ? 32 : 16; }

}  // namespace blockjit::x86
