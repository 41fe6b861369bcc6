#include "runtime/measure/multiply_peak.hpp"

#include "codegen/target_table.hpp"
#include "runtime/measure/timing.hpp"

namespace blockjit::measure {
namespace {

/// Enough sums to hide the latency of every multiply unit. x86 may have only 16 registers.
constexpr int kChains = kHostArchitecture == Architecture::aarch64 ? 24 : 12;
constexpr int kPasses = 20'000;

MultiplyLoop loop_of(void (*run)(), int products) {
  return {run, 2.0 * products * kChains * kPasses};
}

/// The one that does more in a second.
MultiplyLoop faster_of(const MultiplyLoop& first, const MultiplyLoop& second) {
  const auto times = interleave({first.run, second.run}, {.least = 5, .most = 5});
  return median_ratio(times[1], times[0]) < second.flops / first.flops ? second : first;
}

#ifdef __aarch64__

using Lanes = float __attribute__((vector_size(16)));

void multiply_add_neon() {
  const Lanes factor = Lanes{} + 0.7F;
  Lanes sums[kChains] = {};  // NOLINT(modernize-avoid-c-arrays)
  for (int pass = 0; pass < kPasses; ++pass) {
#pragma GCC unroll 24
    for (Lanes& sum : sums) asm volatile("fmla %0.4s, %1.4s, %1.4s" : "+w"(sum) : "w"(factor));
  }
}

void multiply_matrices_neon() {
  const Lanes factor = Lanes{} + 0.7F;
  Lanes sums[kChains] = {};  // NOLINT(modernize-avoid-c-arrays)
  for (int pass = 0; pass < kPasses; ++pass) {
#pragma GCC unroll 24
    for (Lanes& sum : sums)
      asm volatile(".arch armv8.2-a+bf16\nbfmmla %0.4s, %1.8h, %1.8h" : "+w"(sum) : "w"(factor));
  }
}

}  // namespace

MultiplyLoop multiply_peak(Target target) {
  const MultiplyLoop floats = loop_of(multiply_add_neon, 4);
  if (!has_feature(target, Feature::neon_bf16)) return floats;
  return faster_of(floats, loop_of(multiply_matrices_neon, 16));
}

#else

// Plain arrays hold these, as std::array drops their alignment.
using Xmm = float __attribute__((vector_size(16)));
using Ymm = float __attribute__((vector_size(32)));
using Zmm = float __attribute__((vector_size(64)));

// The empty asm statements keep the compiler from dropping or merging the work.
void multiply_add_xmm() {
  Xmm factor = Xmm{} + 0.7F;
  Xmm sums[kChains] = {};  // NOLINT(modernize-avoid-c-arrays)
  for (int pass = 0; pass < kPasses; ++pass) {
#pragma GCC unroll 12
    for (Xmm& sum : sums) {
      asm volatile("" : "+x"(factor));
      sum += factor * factor;
      asm volatile("" : "+x"(sum));
    }
  }
}

[[gnu::target("avx2,fma")]] void multiply_add_ymm() {
  Ymm factor = Ymm{} + 0.7F;
  asm volatile("" : "+x"(factor));
  Ymm sums[kChains] = {};  // NOLINT(modernize-avoid-c-arrays)
  for (int pass = 0; pass < kPasses; ++pass) {
#pragma GCC unroll 12
    for (Ymm& sum : sums) asm volatile("vfmadd231ps %1, %1, %0" : "+x"(sum) : "x"(factor));
  }
}

[[gnu::target("avx512f")]] void multiply_add_zmm() {
  Zmm factor = Zmm{} + 0.7F;
  asm volatile("" : "+v"(factor));
  Zmm sums[kChains] = {};  // NOLINT(modernize-avoid-c-arrays)
  for (int pass = 0; pass < kPasses; ++pass) {
#pragma GCC unroll 12
    for (Zmm& sum : sums) asm volatile("vfmadd231ps %1, %1, %0" : "+v"(sum) : "v"(factor));
  }
}

[[gnu::target("avx512f")]] void dot_zmm() {
  Zmm factor = Zmm{} + 0.7F;
  asm volatile("" : "+v"(factor));
  Zmm sums[kChains] = {};  // NOLINT(modernize-avoid-c-arrays)
  for (int pass = 0; pass < kPasses; ++pass) {
#pragma GCC unroll 12
    for (Zmm& sum : sums) asm volatile("vdpbf16ps %1, %1, %0" : "+v"(sum) : "v"(factor));
  }
}

}  // namespace

MultiplyLoop multiply_peak(Target target) {
  if (!has_feature(target, Feature::avx2)) return loop_of(multiply_add_xmm, 4);
  if (!has_feature(target, Feature::avx512f)) return loop_of(multiply_add_ymm, 8);
  const MultiplyLoop floats = loop_of(multiply_add_zmm, 16);
  if (!has_feature(target, Feature::bf16_dot)) return floats;
  return faster_of(floats, loop_of(dot_zmm, 32));
}

#endif

}  // namespace blockjit::measure
