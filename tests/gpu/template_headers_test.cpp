// The headers that users' CUDA templates include, against the definitions in runtime/reference.

#include <bit>
#include <cmath>

#include "runtime/ops/quantize/reference.hpp"
#include "runtime/reference/elements.hpp"
#include "tests/gpu/template_case.hpp"
#include "tests/support/cast_case.hpp"

namespace blockjit::test {
namespace {

// One kernel has every type, since each compile takes a while. `type` is an index in this list.
constexpr std::array kTypes{f32, bf16, f16, e4m3, e5m2, e2m1, e8m0, int8};
constexpr std::string_view kCodecs = R"(
#include <blockjit/templates/elements.hpp>
#pragma blockjit entry codecs
#pragma blockjit scalar int type
#pragma blockjit scalar bool encodes
#pragma blockjit inout int32 bits[M]
#pragma blockjit grid ceil_div(M, 256)
#pragma blockjit threads 256
using namespace blockjit;
template <Type... kTypes>
__device__ void convert(const Args& args, int& bits) {
  int index = 0;
  ((index++ != args.type ? 0 : bits = args.encodes ? encode<kTypes>(__int_as_float(bits))
                                                   : __float_as_int(decode<kTypes>(bits))), ...);
}
extern "C" __global__ void codecs(Args args) {
  const long i = blockIdx.x * 256 + threadIdx.x;
  if (i < args.M) convert<f32, bf16, f16, e4m3, e5m2, e2m1, e8m0, int8>(args, args.bits.data[i]);
})";

using Words = std::vector<std::uint32_t>;

/// Every code, or for f32, one for each value of its high half.
Words codes_of(DType type) {
  const int bits = traits(type).bits;
  Words codes(std::size_t{1} << std::min(bits, 16));
  for (std::uint32_t i = 0; i < codes.size(); ++i) codes[i] = bits == 32 ? i * 0x10001 : i;
  return codes;
}

/// As f32: values of the type, the ties between them, the neighbours of both, and the extremes.
Words hard_values_of(DType type) {
  std::vector<float> values{0,        0x1p-149F, 0x1p-127F, 0x1p-126F, 127.5,    464,
                            61440.0F, 65520.0F,  1e30F,     3.4e38F,   INFINITY, NAN};
  const Words codes = codes_of(type);
  const std::size_t step = codes.size() > 256 && !full_run() ? 61 : 1;
  for (std::size_t i = 0; i + 1 < codes.size(); i += step) {
    const double value = reference::decode(type, codes[i]);
    values.push_back(static_cast<float>(value));
    values.push_back(static_cast<float>((value + reference::decode(type, codes[i + 1])) / 2));
  }
  Words words;
  for (const float value : values) {
    for (const float near : {std::nextafter(value, 0.0F), value, std::nextafter(value, INFINITY)})
      words.insert(words.end(),
                   {std::bit_cast<std::uint32_t>(near), std::bit_cast<std::uint32_t>(-near)});
  }
  return words;
}

/// Any two NaNs are the same, and the two zeros are not.
bool is_same(double first, double second) {
  return std::isnan(first) ? std::isnan(second)
                           : first == second && std::signbit(first) == std::signbit(second);
}

class CudaTemplateHeaders : public CudaTemplate {
 protected:
  /// Calls `check(type, input, output)` for each input of each type, in each place.
  void convert(bool encodes, bool (*check)(DType, std::uint32_t, std::uint32_t)) const {
    const TemplateSpec spec{.source = open(kCodecs)};
    for (const Place& place : places()) {
      for (int index = 0; const DType type : kTypes) {
        const Words in = encodes ? hard_values_of(type) : codes_of(type);
        Words words = in;
        call(place.compile(spec), {{"type", index++},
                                   {"encodes", encodes},
                                   {"bits", TensorView(words.data(), int32, {std::ssize(words)})}});
        const auto [from, to] = std::ranges::mismatch(
            in, words, [&](auto input, auto output) { return check(type, input, output); });
        EXPECT_TRUE(from == in.end()) << fmt::format("{} on {}: {:#x} gives {:#x}", to_string(type),
                                                     place.target().name(), *from, *to);
      }
    }
  }
};

TEST_F(CudaTemplateHeaders, EveryCodeOfEveryTypeIsDecoded) {
  convert(false, [](DType type, std::uint32_t code, std::uint32_t value) {
    return is_same(std::bit_cast<float>(value), reference::decode(type, code));
  });
}

TEST_F(CudaTemplateHeaders, TiesSubnormalsAndExtremesAreEncodedAsDefined) {
  convert(true, [](DType type, std::uint32_t bits, std::uint32_t code) {
    const auto value = std::bit_cast<float>(bits);
    // E8M0 is the float's exponent field, so an infinity becomes its NaN.
    if (type == e8m0 && std::isinf(value)) return code == 255;
    if (!std::isnan(value)) return code == reference::encode(type, value);
    return type == e2m1 || type == int8 ? code == 0 : std::isnan(reference::decode(type, code));
  });
}

// A thread for each block.
constexpr std::string_view kQuantize = R"(
#include <blockjit/templates/scales.hpp>
#pragma blockjit entry quantize
#pragma blockjit constant format Out
#pragma blockjit input f32 x[M, 160]
#pragma blockjit output Out out[M, 160]
#pragma blockjit scalar float encode_scale
#pragma blockjit grid M
#pragma blockjit threads 16
using namespace blockjit;
extern "C" __global__ void quantize(Args args) {
  clear_scale_padding(args.out, blockIdx.x * 16 + threadIdx.x, args.M * 16);
  const long top = blockIdx.x * long{Out::kBlockRows}, left = threadIdx.x * long{Out::kBlockCols};
  if (top >= args.M || left >= 160) return;
  const auto each = [&](auto visit) {
    for (long row = top; row < least(top + Out::kBlockRows, args.M); ++row) {
#pragma unroll 1
      for (long k = left; k < least(left + Out::kBlockCols, 160L); ++k)
        visit(args.out.row(row), k, args.x.row(row)[k]);
    }
  };
  float amax = 0;
  each([&](auto*, long, float x) { amax = larger_magnitude(amax, x); });
  const BlockScale<Out> scale(amax, args.encode_scale);
  store_scale(args.out, top, left, scale);
  each([&](auto* row, long k, float x) { store_bits<Out::kElement>(row, k, scale.code(x)); });
})";

TEST_F(CudaTemplateHeaders, BlockScalesGiveTheBytesOfQuantize) {
  constexpr std::int64_t kM = 131;
  constexpr std::int64_t kK = 160;
  constexpr float kEncodeScale = 3.7F;
  GuardedMatrix x = bell_rows(f32, kM, kK);
  for (std::int64_t k = 0; k < kK; ++k) {
    x.set(1, k, 0);
    x.set(2, k, 1e-41 * static_cast<double>(k));
  }
  x.set(3, 5, 3e38);
  x.set(129, 7, INFINITY);
  x.set(4, 130, NAN);

  const Template source = open(kQuantize);
  for (const std::string format : {"e4m3:1x128", "e4m3:128x128", "e5m2:1x128:colmajor", "e4m3:row",
                                   "mxfp8:swizzled", "mxfp4", "nvfp4", "nvfp4:swizzled"}) {
    const QuantizeSpec spec = Spec::parse("quantize k=160 in=f32 out=" + format).quantize();
    const TestOperand expected(spec.out, kM, kK, Spacing::dense, Flush::end);
    QuantizeArgs args{.in = x.view(), .out = expected.operand()};
    if (has_global_scale(spec.out)) args.encode_scale = TensorView(&kEncodeScale, f32, {1});
    reference::quantize(spec, args);

    for (const Place& place : places()) {
      SCOPED_TRACE(fmt::format("{} on {}", format, place.target().name()));
      const TestOperand actual(spec.out, kM, kK, Spacing::dense, Flush::end);
      call(place.compile(TemplateSpec{.source = source, .constants = {{"Out", spec.out}}}),
           {{"x", x.view()}, {"out", actual.operand()}, {"encode_scale", kEncodeScale}});
      EXPECT_EQ(actual.values.difference_from(expected.values), "");
      EXPECT_EQ(actual.scales.difference_from(expected.scales), "");
    }
  }
}

}  // namespace
}  // namespace blockjit::test
