#pragma once

#include "codegen/target_table.hpp"

namespace blockjit::x86 {

/// The micro-kernel uses the widest vectors that there are. What runs around it, once for a chunk
/// or a block, works on ymm registers for every target.
inline constexpr int kYmmLanes = 8;
inline constexpr int kYmmBytes = 32;
inline constexpr int kFloatBytes = 4;
inline constexpr int kPointerBytes = 8;
inline constexpr int kLineBytes = 64;

/// What a target adds to AVX2, of the instructions that these GEMMs use.
struct Isa {
  bool has_avx512 = false;
  bool has_vnni = false;  ///< On every chip. For the others, see `Decode::vnni`.
  /// `vdpbf16ps`, and the byte permutes that decode weights for it.
  bool has_bf16_dot = false;
  bool has_amx = false;

  static Isa of(Target target) {
    const Features features = target_info(target).features;
    return {.has_avx512 = features.has(Feature::avx512f),
            .has_vnni = features.has(Feature::vnni),
            .has_bf16_dot = features.has(Feature::bf16_dot) && features.has(Feature::vbmi),
            .has_amx = features.has(Feature::amx_bf16)};
  }

  /// Only Zen 4 and later have this target as their best, so its tiles are sized for them.
  [[nodiscard]] bool is_for_zen() const { return has_bf16_dot && !has_amx; }

  /// The f32 values in the widest vector.
  [[nodiscard]] int lanes() const { return has_avx512 ? 16 : 8; }
  [[nodiscard]] int vector_bytes() const { return lanes() * kFloatBytes; }
  [[nodiscard]] int registers() const { return has_avx512 ? 32 : 16; }
};

}  // namespace blockjit::x86
