// The headers that CPU templates include, against the scalar reference.

#include <bit>
#include <cmath>

#include "codegen/sizes.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/measure/random_matrix.hpp"
#include "runtime/ops/quantize/reference.hpp"
#include "runtime/reference/tensors.hpp"
#include "tests/support/own_templates.hpp"

namespace blockjit::test {
namespace {

/// Row 0 of each output comes from the scalar functions, and row 1 from the vector ones.
constexpr std::string_view kCodecs = R"(
    #include <blockjit/templates/vectors.hpp>
    #pragma blockjit entry codecs
    #pragma blockjit constant dtype T
    #pragma blockjit input T codes[M]
    #pragma blockjit input f32 values[M]
    #pragma blockjit output f32 decoded[2, M]
    #pragma blockjit output T encoded[2, M]
    #pragma blockjit tasks 1
    using namespace blockjit;
    void codecs(const Args& args, long) {
      for (long i = 0; i < args.M; ++i) {
        args.decoded.row(0)[i] = load<T>(args.codes.data, i);
        store<T>(args.encoded.row(0), i, args.values.data[i]);
      }
      for (long i = 0; i < args.M; i += kVectorLength) {
        store_vector<f32>(args.decoded.row(1), i, load_vector<T>(args.codes.data, i));
        store_vector<T>(args.encoded.row(1), i, load_vector<f32>(args.values.data, i));
      }
    })";

constexpr std::string_view kQuantize = R"(
    #include <blockjit/templates/vectors.hpp>
    #pragma blockjit entry quantize
    #pragma blockjit constant format F
    #pragma blockjit constant bool ByVectors
    #pragma blockjit size K = 64
    #pragma blockjit input f32 x[M, K]
    #pragma blockjit output F out[M, K]
    #pragma blockjit output f32 scales_read[M, K]
    #pragma blockjit scalar float encode_scale
    #pragma blockjit tasks M
    using namespace blockjit;
    template <typename G>
    void block(const Tensor<G, 2, true>& out, const float* x, long row, long start, long end, float global) {
      float amax = 0;
      for (long k = start; k < end; ++k) amax = larger_magnitude(amax, x[k]);
      const BlockScale<G> scale(amax, global);
      store_scale(out, row, start, scale);
      for (long k = start; k < end; k += ByVectors ? kVectorLength : 1) {
        if constexpr (ByVectors && G::kBlockCols >= kVectorLength) {
          store_codes(out.row(row), k, load_vector<f32>(x, k), scale);
        } else {
          store<G::kElement>(out.row(row), k, scale.code(x[k]));
        }
      }
    }
    void quantize(const Args& args, long row) {
      for (long k = 0; k < args.K; k += F::kBlockCols)
        block(args.out, args.x.row(row), row, k, least(k + F::kBlockCols, args.K), args.encode_scale);
      for (long k = 0; k < args.K; ++k) args.scales_read.row(row)[k] = load_scale(args.out, row, k);
      clear_scale_padding(args.out, row, args.tasks);
    })";

bool is_same_value(double first, double second) {
  return std::isnan(first) ? std::isnan(second)
                           : first == second && std::signbit(first) == std::signbit(second);
}

class TemplateHeaders : public OwnTemplates {
 protected:
  /// The baseline has no instructions for f16, and so has code of its own.
  static std::vector<Target> targets() {
    std::vector<Target> all;
    for (const Target target : Target::all()) {
      const bool is_an_end = all.empty() || target == host_target({});
      if (host_runs(target) && (is_an_end || full_run())) all.push_back(target);
    }
    return all;
  }
};

/// Each value of the type, each midpoint between two, and the floats on either side of that.
std::vector<float> hard_values(DType type, std::int64_t count) {
  std::vector<float> values{0, -0.0F, HUGE_VALF, -HUGE_VALF, 3e38F, -3e38F, 1e-45F, 65519, 65520};
  const int bits = std::min(traits(type).bits, 16);
  const int shift = traits(type).bits - bits;
  for (std::uint32_t code = 0; code < 1U << bits; ++code) {
    const double value = reference::decode(type, code << shift);
    const auto middle = static_cast<float>(
        (value + reference::decode(type, (code + 1) % (1U << bits) << shift)) / 2);
    values.insert(values.end(), {static_cast<float>(value), middle, std::nextafter(middle, 0.0F),
                                 std::nextafter(middle, 2 * middle)});
  }
  values.resize(count, std::bit_cast<float>(0xFF800001U));
  return values;
}

TEST_F(TemplateHeaders, EveryTypeDecodesAndEncodesAsDefined) {
  const Template source = open(kCodecs);
  for (const Target target : targets()) {
    Runtime& runtime = runtime_for(target);
    for (const DTypeTraits& row : kDTypes) {
      if (row.role == DTypeTraits::Role::index) continue;
      const DType type = row.type;
      const std::int64_t count = (4 << std::min(row.bits, 16)) + 32;
      const std::vector<float> values = hard_values(type, count);
      std::vector<std::uint32_t> codes(count);
      const auto code_at = [&](std::int64_t i) {
        return row.bits == 32 ? static_cast<std::uint32_t>(i * 0x9E3779B9)
                              : static_cast<std::uint32_t>(i % (1 << row.bits));
      };
      for (std::int64_t i = 0; i < count; ++i)
        reference::store_bits(type, codes.data(), i, code_at(i));
      std::vector<float> decoded(2 * count);
      std::vector<std::uint32_t> encoded(2 * count);
      runtime.compile(TemplateSpec{.source = source, .constants = {{"T", type}}})(
          {{"codes", TensorView(codes.data(), type, {count})},
           {"values", TensorView(values.data(), f32, {count})},
           {"decoded", TensorView(decoded.data(), f32, {2, count})},
           {"encoded", TensorView(encoded.data(), type, {2, count})}});
      for (std::int64_t i = 0; i < 2 * count; ++i) {
        const float value = values[i % count];
        const bool has_no_code = std::isnan(value) && !row.has_nan;
        // E8M0 has no zero and no infinity. Both ends go by the float's exponent field.
        const std::uint32_t wanted = has_no_code ? 0
                                     : type == e8m0 && std::isinf(value)
                                         ? 255
                                         : reference::encode(type, value);
        const bool decodes = is_same_value(decoded[i], reference::decode(type, code_at(i % count)));
        if (decodes && reference::load_bits(type, encoded.data(), i) == wanted) continue;
        FAIL() << row.name << " on " << target.name() << ": element " << i << " of 2 x " << count
               << " decodes as " << decoded[i] << ", and " << value << " encodes as "
               << reference::load_bits(type, encoded.data(), i);
      }
    }
  }
}

TEST_F(TemplateHeaders, ATemplateCanWriteTheBytesOfTheQuantizeOp) {
  constexpr std::int64_t kM = 131;
  constexpr std::int64_t kK = 224;
  std::vector<float> x(kM * kK);
  measure::RandomMatrix{f32, kM, kK}.fill(std::as_writable_bytes(std::span(x)), 1, 1);
  for (std::int64_t i = 0; i < kM * kK; ++i)
    x[i] = std::ldexp(x[i], static_cast<int>(2 * (i / kK)) - 145);
  std::fill_n(&x[70 * kK], kK, 0.0F);
  x[71 * kK + 5] = HUGE_VALF;
  x[72 * kK + 200] = -NAN;
  const TensorView plain(x.data(), f32, {kM, kK});
  const float global = 3;

  const Template source = open(kQuantize);
  Runtime runtime(options());
  for (const auto& [text, by_vectors] :
       std::vector<std::pair<const char*, bool>>{{"e4m3:1x128:colmajor", true},
                                                 {"e5m2:row:bf16", false},
                                                 {"int8:1x32", true},
                                                 {"mxfp8:swizzled8x4", true},
                                                 {"mxfp4:swizzled", true},
                                                 {"nvfp4:swizzled", false}}) {
    const Format format = Format::parse(text);
    const measure::RandomMatrix matrix{format, kM, kK};
    std::vector<std::byte> found(matrix.bytes(), std::byte{0xAB});
    std::vector<std::byte> wanted = found;
    std::vector<float> scales(kM * kK);
    runtime.compile(
        TemplateSpec{.source = source, .constants = {{"F", format}, {"ByVectors", by_vectors}}})(
        {{"x", plain},
         {"out", matrix.view(found)},
         {"encode_scale", global},
         {"scales_read", TensorView(scales.data(), f32, {kM, kK})}});
    const Operand expected = matrix.view(wanted);
    reference::quantize(
        {.k = kK, .out = format},
        {.in = plain,
         .out = expected,
         .encode_scale = has_global_scale(format) ? TensorView(&global, f32, {}) : TensorView()});
    EXPECT_EQ(std::ranges::mismatch(found, wanted).in1 - found.begin(), std::ssize(found)) << text;

    const reference::Grid grid{format, expected.scales(), kK};
    for (std::int64_t i = 0; i < kM * kK; ++i) {
      const std::int64_t offset = grid.offset(i / kK, i % kK / format.block_cols());
      ASSERT_TRUE(is_same_value(scales[i], reference::value_at(expected.scales(), offset)))
          << text << i;
    }
  }
}

}  // namespace
}  // namespace blockjit::test
