#include <algorithm>
#include <array>

#include "codegen/target_table.hpp"
#include "codegen/x86/planner.hpp"

namespace blockjit::x86 {
namespace {

constexpr std::int64_t kNarrowestByteBlock = 32;

}  // namespace

bool serves(const Spec& any, Target target) {
  if (any.op() != Op::gemm || !has_feature(target, Feature::avx2)) return false;
  const GemmSpec spec = any.gemm();
  // Any other type is left to the general GEMM.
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

}  // namespace blockjit::x86
