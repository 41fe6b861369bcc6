#pragma once

#include <algorithm>
#include <array>

#include <blockjit/spec.hpp>

#include "codegen/sizes.hpp"

namespace blockjit {

/// Whether the CPU's fast GEMMs take this pair of formats. Any other is left to the general GEMM.
inline bool has_fast_formats(const GemmSpec& spec) {
  constexpr std::int64_t kNarrowestByteBlock = 32;
  const DType a = spec.a.element();
  const DType b = spec.b.element();
  if (b == bf16 || b == f16) return !spec.a.scaled();
  const bool takes_a = !spec.a.scaled() || a == e4m3 || (b == e2m1 && (a == e2m1 || a == int8));
  if (!takes_a || (b != e4m3 && b != e2m1)) return false;
  return std::ranges::all_of(std::array{spec.a, spec.b}, [&](const Format& format) {
    const std::int64_t width = format.block_cols();
    return is_fp4(format.element()) || width >= spec.k || width % kNarrowestByteBlock == 0;
  });
}

}  // namespace blockjit
