// Seeded random shapes, formats, strides and thread counts, between guard pages.

#include "tests/support/cast_case.hpp"
#include "tests/support/choices.hpp"

namespace blockjit::test {
namespace {

struct Shape {
  Format format = any_quantized();
  bool is_wide = between(0, 3) == 0;
  std::int64_t m = is_wide ? between(1, 9) : extent(280);
  std::int64_t k = fitted(is_wide ? extent(12000) : extent(400), format);
  Spacing in = any_spacing();
  Flush flush = one_of<Flush>({Flush::start, Flush::end});
  ThreadExecutor threads{static_cast<int>(between(1, 5))};
  CastOptions options{.out = any_spacing(), .flush = flush, .executor = &threads};
  std::mt19937_64 random{static_cast<std::uint64_t>(between(0, 1 << 30))};

  /// Gives a few elements any bits at all.
  void scatter(GuardedMatrix& matrix) {
    for (std::int64_t left = between(0, 3); left > 0; --left) {
      const std::uint32_t bits = one_of<std::uint32_t>({~0U, static_cast<std::uint32_t>(random())});
      matrix.set_bits(between(0, matrix.rows() - 1), between(0, matrix.cols() - 1), bits);
    }
  }
};

void check_quantize() {
  Shape shape;
  QuantizeSpec spec{.k = shape.k, .in = any_float(), .out = shape.format};
  if (spec.out.scale_type() == e8m0 && between(0, 1) == 1) spec.rounding = ScaleRounding::floor;
  if (between(0, 1) == 1) shape.options.global_scale = 37.5F;
  name_case(spec, shape.m);
  GuardedMatrix in =
      bell_rows(spec.in, shape.m, spec.k, one_of<int>({6, 20, 140}), shape.in, shape.flush);
  shape.scatter(in);
  need(quantizes_right(spec, in, shape.options));
}

void check_dequantize() {
  Shape shape;
  const DequantizeSpec spec{.k = shape.k, .in = shape.format, .out = any_float()};
  name_case(spec, shape.m);
  TestOperand in(spec.in, shape.m, spec.k, shape.in, shape.flush, shape.random);
  shape.scatter(in.values);
  shape.scatter(in.scales);
  need(dequantizes_right(spec, in, shape.options));
}

void check_relayout() {
  Shape shape;
  const RelayoutSpec spec{
      .k = shape.k, .in = shape.format, .out = shape.format.with_layout(any_layout())};
  name_case(spec, shape.m);
  TestOperand in(spec.in, shape.m, spec.k, shape.in, shape.flush);
  in.scales.fill([&](std::int64_t /*row*/, std::int64_t /*col*/) { return shape.random(); });
  need(relayouts_right(spec, in, shape.options));
}

TEST(CastProperties, QuantizeIsExactAndInBounds) { EXPECT_TRUE(holds(check_quantize)); }

TEST(CastProperties, DequantizeIsExactAndInBounds) { EXPECT_TRUE(holds(check_dequantize)); }

TEST(CastProperties, RelayoutIsExactAndInBounds) { EXPECT_TRUE(holds(check_relayout)); }

}  // namespace
}  // namespace blockjit::test
