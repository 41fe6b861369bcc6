#include "tests/support/cast_case.hpp"

#include <cmath>

#include "runtime/ops/dequantize/reference.hpp"
#include "runtime/ops/quantize/reference.hpp"
#include "runtime/ops/relayout/reference.hpp"
#include "runtime/reference/elements.hpp"

namespace blockjit::test {
namespace {

GuardedMatrix global_scale_of(const CastOptions& options) {
  GuardedMatrix scale(f32, 1, 1, Spacing::dense, options.flush);
  if (options.global_scale) scale.set(0, 0, *options.global_scale);
  return scale;
}

/// `output(kernel)` gives the matrices that the kernel wrote, or for null, that the reference did.
template <typename Fields, typename Output>
testing::AssertionResult all_targets_agree(const Fields& spec, const Output& output) {
  using Handle = decltype(shared_runtime().compile(spec));
  const std::vector<GuardedMatrix> expected = output(static_cast<const Handle*>(nullptr));
  for (const Place& place : places()) {
    if (is_left_to_full_run(place)) continue;
    const Handle kernel = place.compile(spec);
    const std::vector<GuardedMatrix> actual = output(&kernel);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const std::string difference = actual[i].difference_from(expected[i]);
      if (difference.empty()) continue;
      return testing::AssertionFailure() << to_string(spec) << " on " << kernel.target().name()
                                         << ", output " << i << ": " << difference;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace

testing::AssertionResult quantizes_right(const QuantizeSpec& spec, const GuardedMatrix& in,
                                         const CastOptions& options) {
  return all_targets_agree(spec, [&](const QuantizeKernel* kernel) {
    const TestOperand out(spec.out, in.rows(), spec.k, options.out, options.flush);
    GuardedMatrix global = global_scale_of(options);
    const GuardedBytes workspace(kernel != nullptr ? kernel->workspace_bytes(in.rows()) : 0,
                                 options.flush);
    QuantizeArgs args{.in = in.view(),
                      .out = out.operand(),
                      .workspace = {workspace.bytes().data(), workspace.bytes().size()},
                      .executor = options.executor};
    if (has_global_scale(spec.out)) {
      (options.global_scale ? args.encode_scale : args.computed_encode_scale) = global.vector();
    }
    if (options.static_scale) {
      global.set(0, 0, *options.static_scale);
      args.static_scale = global.vector();
    }
    kernel != nullptr ? invoke(*kernel, args) : reference::quantize(spec, args);
    return std::vector{out.values, out.scales, global};
  });
}

testing::AssertionResult dequantizes_right(const DequantizeSpec& spec, const TestOperand& in,
                                           const CastOptions& options) {
  return all_targets_agree(spec, [&](const DequantizeKernel* kernel) {
    const GuardedMatrix out(spec.out, in.values.rows(), spec.k, options.out, options.flush);
    GuardedMatrix global = global_scale_of(options);
    if (!options.global_scale) global.set(0, 0, 0.0123);
    DequantizeArgs args{.in = in.operand(), .out = out.view(), .executor = options.executor};
    if (has_global_scale(spec.in)) {
      (options.divides ? args.encode_scale : args.decode_scale) = global.vector();
    }
    kernel != nullptr ? invoke(*kernel, args) : reference::dequantize(spec, args);
    return std::vector{out};
  });
}

testing::AssertionResult relayouts_right(const RelayoutSpec& spec, const TestOperand& in,
                                         const CastOptions& options) {
  const std::int64_t m = in.values.rows();
  return all_targets_agree(spec, [&](const RelayoutKernel* kernel) {
    const TestOperand out(spec.out, m, spec.k, options.out, options.flush);
    const RelayoutArgs args{.in = in.operand().scales(),
                            .out = out.operand().scales(),
                            .m = m,
                            .executor = options.executor};
    kernel != nullptr ? invoke(*kernel, args) : reference::relayout(spec, args, m, 1);
    return std::vector{out.scales};
  });
}

GuardedMatrix bell_rows(DType type, std::int64_t rows, std::int64_t cols, int octaves,
                        Spacing spacing, Flush flush) {
  std::mt19937_64 random(rows * cols);
  std::normal_distribution<double> bell;
  std::uniform_real_distribution<double> octave(-octaves, octaves);
  GuardedMatrix matrix(type, rows, cols, spacing, flush);
  double size = 1;
  matrix.fill([&](std::int64_t /*row*/, std::int64_t col) {
    if (col == 0) size = std::exp2(octave(random));
    return reference::encode(type, size * bell(random));
  });
  return matrix;
}

}  // namespace blockjit::test
