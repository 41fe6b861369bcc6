// Seeded random shapes, formats, strides, variants and thread counts, between guard pages.

#include "tests/support/choices.hpp"
#include "tests/support/gemm_case.hpp"

namespace blockjit::test {
namespace {

GemmSpec any_spec(Format (*any_format)()) {
  GemmSpec spec{.n = extent(300),
                .k = extent(600),
                .a = one_of<Format>({any_float(), any_format()}),
                .b = any_format(),
                .out = one_of<DType>({f32, any_float()})};
  // This is long enough to be summed in segments, which threads may share out.
  if (!is_simulated() && between(0, 7) == 0) spec.k += 512 * between(1, 3);
  spec.k = fitted(fitted(spec.k, spec.a), spec.b);
  if (between(0, 1) == 1) spec.bias = any_float();
  return spec;
}

void check_one_case(GemmSpec spec, const Place& place) {
  if (between(0, 3) != 0) spec.variant = one_of(place.variants(spec));
  const std::int64_t m = between(0, 40) == 0 && !is_emulated() ? between(500, 1100) : extent(140);
  CaseOptions options{.alpha = static_cast<Alpha>(between(0, 2)),
                      .a = any_spacing(),
                      .b = any_spacing(),
                      .out = any_spacing(),
                      .seed = static_cast<std::uint64_t>(between(0, 1 << 30))};
  ThreadExecutor threads(
      static_cast<int>(one_of<std::int64_t>({between(2, 7), between(2, 7), between(8, 40)})));
  if (place.device.is_cuda()) spec.m = m;  // Its other variants are slow to compile.
  name_case(spec, m);

  const GemmKernel kernel = place.compile(spec);
  for (const Weights weights : kBothWeights) {
    if (weights == Weights::packed && !can_pack(kernel)) continue;
    options.flush = Flush::start;
    GemmCase first(spec, m, options);
    first.run(kernel, weights);
    options.flush = Flush::end;
    GemmCase second(spec, m, options);
    second.run(kernel, weights, &threads);

    need(first.is_right());
    const bool same_bits = first.output_bits() == second.output_bits();
    RC_ASSERT(same_bits);
    for (GemmCase* call : {&first, &second}) {
      call->out.erase();
      RC_ASSERT(call->out.is_untouched());
    }
  }
}

TEST(GemmProperties, AnyCallIsRightRepeatableAndInBounds) {
  const auto fast_formats = [] {
    const auto nested = [] { return any_fp8({32, 64, 96, 128, 128, 256, Format::kWhole}); };
    check_one_case(any_spec(nested), one_of(fast_places()));
  };
  EXPECT_TRUE(holds(fast_formats, 750));
}

TEST(GemmProperties, SoIsAnyCallWithFp4Weights) {
  const auto fp4_weights = [] {
    const auto any_fp4 = [] { return one_of<Format>({nvfp4, mxfp4}).with_layout(any_layout()); };
    GemmSpec spec = any_spec(any_fp4);
    if (between(0, 3) == 0) spec.a = any_fp8({32, 128, Format::kWhole});
    if (between(0, 3) == 0 && !has_gpus()) spec.a = any_int8({32, 32, 96, Format::kWhole});
    check_one_case(spec, one_of(fast_places()));
  };
  EXPECT_TRUE(holds(fp4_weights, 750));
}

TEST(GemmProperties, SoIsAnyCallWithUnquantizedWeights) {
  const auto plain_weights = [] {
    GemmSpec spec = any_spec([] { return Format(one_of<DType>({bf16, bf16, f16, f32})); });
    if (between(0, 9) == 0) spec.a = any_fp8({32, Format::kWhole});
    check_one_case(spec, one_of(places()));
  };
  EXPECT_TRUE(holds(plain_weights));
}

TEST(GemmProperties, SoIsAnyPairOfFormatsOnAnyTarget) {
  const auto any_formats = [] { check_one_case(any_spec(any_quantized), one_of(places())); };
  EXPECT_TRUE(holds(any_formats));
}

}  // namespace
}  // namespace blockjit::test
