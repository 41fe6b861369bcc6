// Expected values come from the host's compiler, or from a search of all of a format's values.

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <functional>
#include <random>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

// Both compilers get the same names.
#define BOTH(name, ...) \
  __VA_ARGS__           \
  constexpr const char* name = #__VA_ARGS__;
BOTH(kTypeNames, using U64 = unsigned long long; using S64 = long long; using U32 = unsigned;
     using U16 = unsigned short; using S16 = short; using S8 = signed char;)

constexpr const char* kPrelude = R"cu(
#define f32(x) __uint_as_float(x)
#define bits(x) __float_as_uint(x)
#define PTX(text, out, ...) [&] { out r; asm(text : REGISTER_##out(r) : __VA_ARGS__); return r; }()
#define REGISTER_U32 "=r"
#define REGISTER_U16 "=h"
#define PTX3(text) PTX(text, U32, "r"(U32(a)), "r"(U32(b)), "r"(U32(c)))
)cu";

float f32(U32 value) { return std::bit_cast<float>(value); }
U32 bits(float value) { return std::isnan(value) ? 0x7FFFFFFF : std::bit_cast<U32>(value); }

struct Case {
  std::string device;
  std::function<U64(U64, U64, U64)> host;
};
#define CASE(device, ...)                                                                       \
  Case {                                                                                        \
    device, []([[maybe_unused]] U64 a, [[maybe_unused]] U64 b, [[maybe_unused]] U64 c) -> U64 { \
      return __VA_ARGS__;                                                                       \
    }                                                                                           \
  }
#define SAME(...) CASE(#__VA_ARGS__, __VA_ARGS__)

// The non-negative values of a small float format, in the order of their codes.
struct Values {
  Values(int exponent_bits, int mantissa_bits, int finite_codes)
      : sign(1 << (exponent_bits + mantissa_bits)) {
    for (int code = 0; code <= finite_codes; ++code) {
      const int exponent = code >> mantissa_bits;
      const int mantissa = code % (1 << mantissa_bits) + (exponent > 0 ? 1 << mantissa_bits : 0);
      const int bias = (1 << (exponent_bits - 1)) - 1;
      table.push_back(std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits));
    }
  }

  double value(U32 code) const {
    const size_t index = code & (sign - 1);
    const bool infinite = sign > 0x80 && index == table.size() - 1;
    const double magnitude = index < table.size() - 1 ? table[index] : infinite ? INFINITY : NAN;
    return (code & sign) != 0 ? -magnitude : magnitude;
  }

  U32 nearest(long double x, bool saturate = false) const {
    if (std::isnan(x)) return sign - 1;
    const auto last = table.end() - 1 - saturate;
    U32 code = std::lower_bound(table.begin(), last, std::abs(x)) - table.begin();
    if (code > 0) {
      const long double middle = (table[code] + table[code - 1]) / 2;
      code -= std::abs(x) < middle || (std::abs(x) == middle && code % 2 == 1);
    }
    return code | (std::signbit(x) ? sign : 0);
  }

  U32 sign;
  std::vector<double> table;  // The last entry is the first value that is too large.
};

const Values& f16() {
  static const Values values(5, 10, 0x7C00);
  return values;
}
const Values& bf16() {
  static const Values values(8, 7, 0x7F80);
  return values;
}
const Values& e4m3() {
  static const Values values(4, 3, 0x7F);
  return values;
}

template <class F, class... Pairs>
U32 on_pairs(const Values& format, F compute, Pairs... pairs) {
  return format.nearest(compute(format.value(pairs >> 16)...)) << 16 |
         format.nearest(compute(format.value(pairs)...));
}

class SimArithmetic : public Simulator {
 protected:
  static constexpr int kInputs = 4096;

  static std::vector<U64> make_inputs() {
    const std::vector<U64> edges{0,          1,          31,         32,         0x8000,
                                 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 1ULL << 63, ~0ULL,
                                 0x7F800000, 0xFF800000, 0x3F808000, 0x3F818000, 0x3F801000,
                                 0x3F880000, 0x43E80000, 0x477FF000, 0x3A800000, 0x40200000};
    std::mt19937_64 random(1);
    std::vector<U64> inputs(3 * kInputs);
    for (U64& input : inputs) {
      const U64 moderate = (random() & ~0x7F800000ULL) | (112 + random() % 32) << 23;
      input = std::array<U64, 4>{edges[random() % edges.size()], random(), moderate,
                                 random() >> random() % 64}[random() % 4];
    }
    return inputs;
  }

  // NVRTC has one optimizer for targets before sm_100 and another for the rest.
  void expect_agreement(const std::vector<Case>& cases) {
    std::string source = std::string(kTypeNames) + kPrelude + R"(KERNEL k(U64* in, U64* out) {
      const int i = blockIdx.x * 128 + threadIdx.x;
      const U64 a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];)";
    for (const Case& one : cases)
      source += "out[i] = " + one.device + "; out += gridDim.x * 128;\n";
    const std::vector<U64> in = make_inputs();
    for (const int sm : {89, 120}) {
      use(sm);
      const CUdeviceptr out = allocate(cases.size() * kInputs * sizeof(U64));
      check(launch(load(source + "}"), {.blocks = kInputs / 128, .threads = 128}, upload(in), out));
      const std::vector<U64> results = download<U64>(out, cases.size() * kInputs);
      for (size_t n = 0; n < cases.size(); ++n) expect_case(cases[n], in, &results[n * kInputs]);
    }
  }

  static void expect_case(const Case& one, const std::vector<U64>& in, const U64* results) {
    for (int i = 0; i < kInputs; ++i) {
      const U64* x = &in[3 * i];
      ASSERT_EQ(results[i], one.host(x[0], x[1], x[2]))
          << one.device << testing::PrintToString(std::vector<U64>(x, x + 3));
    }
  }
};

TEST_F(SimArithmetic, IntegersMatchTheHost) {
  expect_agreement({
      SAME(a + b - c),
      SAME(a * b + c),
      SAME(U32(a) * U32(b) + U32(c)),
      SAME(S64(int(a)) * int(b)),
      SAME(U64(U32(a)) * U32(b) + c),
      SAME(U16(U32(U16(a)) * U16(b))),
      SAME(a / (b | 1) + a % (c | 1)),
      SAME(S64(a) / (S64(b) / 2 * 2 | 2)),
      SAME(int(a) % (int(b) / 2 * 2 | 2)),
      SAME(U32(a) / (U32(b) | 1)),
      SAME(int(a) / 7),
      SAME(U32(a) % 13),
      SAME(S64(a) / 1000003),
      SAME(a % 1000003),
      SAME(S16(a) / 5),
      CASE("__sad(a, b, c)", U32(std::abs(S64(int(a)) - int(b)) + c)),
      SAME(int(a) < int(b) ? int(a) : int(b)),
      SAME(U32(a) > U32(b) ? U32(a) : U32(b)),
      SAME(S16(a) < 0 ? -S16(a) : S16(a)),
      SAME(-a ^ (~b & c)),
      SAME(S8(a) + S16(b)),
      SAME((S64(a) <= S64(b)) != (U32(b) >= U32(c)) || (U16(a) == U16(c) && a > b)),
  });
}

U32 permute(U32 low, U64 high, U32 selectors) {
  const auto bytes = std::bit_cast<std::array<S8, 8>>(high << 32 | low);
  std::array<S8, 4> result{};
  for (int i = 0; i < 4; ++i) {
    const U32 selector = selectors >> (4 * i);
    result[i] = bytes[selector % 8] >> (selector % 16 >= 8 ? 7 : 0);
  }
  return std::bit_cast<U32>(result);
}

TEST_F(SimArithmetic, BitOperationsMatchTheHost) {
  expect_agreement({
      SAME(a << (b & 63)),
      SAME(int(a) >> (b & 31)),
      SAME(S64(a) >> (b & 63)),
      SAME(U16(a) >> (b & 15)),
      SAME(U32(a) >> 7 & 0x1F),
      SAME(int(U32(a) << 9) >> 20),
      SAME(U32(a) << 5 | U32(a) >> 27),
      SAME(a << 13 | a >> 51),
      CASE("__clz(a)", std::countl_zero(U32(a))),
      CASE("__clzll(a)", std::countl_zero(a)),
      CASE("__popc(a) + __popcll(b)", std::popcount(U32(a)) + std::popcount(b)),
      CASE("__ffs(a)", __builtin_ffs(a)),
      CASE("__brev(a) >> (b & 31) & 1", a >> (31 - (b & 31)) & 1),
      CASE("__funnelshift_r(a, b, c)", U32((b << 32 | U32(a)) >> (c & 31))),
      CASE("__funnelshift_lc(a, b, c)", (b << 32 | U32(a)) << std::min(U32(c), 32U) >> 32),
      CASE(R"(PTX3("shl.b32 %0, %1, %2;"))", U32(b) < 32 ? U32(a) << U32(b) : 0),
      CASE(R"(PTX3("prmt.b32 %0, %1, %2, %3;"))", permute(a, b, c)),
      CASE(R"(PTX3("lop3.b32 %0, %1, %2, %3, 0xEA;"))", U32((a & b) | c)),
      CASE(R"(PTX3("bfi.b32 %0, %1, %2, 28, 8;"))", U32(a << 28 | (b & 0x0FFFFFFF))),
      CASE(R"(PTX3("bfe.s32 %0, %1, 28, 8;"))", U32(int(a) >> 28)),
      CASE(R"(PTX3("{ .reg .b16 x, y; mov.b32 {x, y}, %1; mov.b32 %0, {y, x}; }"))",
           std::rotl(U32(a), 16)),
  });
}

TEST_F(SimArithmetic, ApproximateFunctionsAreAsExactAsTheHosts) {
  expect_agreement({
      CASE("PTX3(\"ex2.approx.f32 %0, %1;\")", bits(std::exp2(double{f32(a)}))),
      CASE("PTX3(\"lg2.approx.f32 %0, %1;\")", bits(std::log2(double{f32(a)}))),
      CASE("PTX3(\"sin.approx.f32 %0, %1;\")", bits(std::sin(double{f32(a)}))),
      CASE("PTX3(\"cos.approx.f32 %0, %1;\")", bits(std::cos(double{f32(a)}))),
      CASE("PTX3(\"tanh.approx.f32 %0, %1;\")", bits(std::tanh(double{f32(a)}))),
      CASE("PTX3(\"rsqrt.approx.f32 %0, %1;\")", bits(1 / std::sqrt(double{f32(a)}))),
      CASE("PTX3(\"sqrt.approx.f32 %0, %1;\")", bits(std::sqrt(f32(a)))),
      CASE("PTX3(\"rcp.approx.f32 %0, %1;\")", bits(1 / f32(a))),
      CASE("PTX3(\"div.full.f32 %0, %1, %2;\")", bits(f32(a) / f32(b))),
      CASE("PTX3(\"div.approx.f32 %0, %1, %2;\")",
           bits(f32(a) / (std::abs(f32(b)) > 0x1p126F ? f32(b) * INFINITY : f32(b)))),
  });
}

TEST_F(SimArithmetic, FtzFlushesSubnormalInputsAndResults) {
  static constexpr auto kFlush = [](float x) {
    return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
  };
  expect_agreement({
      CASE("PTX3(\"mul.rn.ftz.f32 %0, %1, %2;\")", bits(kFlush(kFlush(f32(a)) * kFlush(f32(b))))),
      CASE("PTX3(\"cvt.rpi.ftz.f32.f32 %0, %1;\")", bits(std::ceil(kFlush(f32(a))))),
      CASE("PTX3(\"cvt.rpi.ftz.u32.f32 %0, %1;\") != 0", kFlush(f32(a)) > 0),
      CASE("PTX3(\"{ .reg .pred p; setp.lt.ftz.f32 p, %1, %2; selp.b32 %0, 1, 0, p; }\")",
           kFlush(f32(a)) < kFlush(f32(b))),
  });
}

TEST_F(SimArithmetic, F32MatchesTheHostWithOneNan) {
  expect_agreement({
      SAME(bits(f32(a) + f32(b))),
      SAME(bits(f32(a) * f32(b) - f32(c))),
      SAME(bits(f32(a) / f32(b))),
      SAME(bits(1 / f32(a))),
      SAME(bits(fmaf(f32(a), f32(b), f32(c)))),
      SAME(bits(sqrtf(fabsf(f32(a))))),
      SAME(bits(copysignf(3, f32(a)))),
      SAME(bits(rintf(f32(a)) + floorf(f32(b)))),
      SAME((f32(a) < f32(b)) + 2 * !(f32(a) >= f32(c)) + 4 * (f32(b) != f32(c))),
      SAME(bits(float(S64(a))) + bits(float(b))),
      SAME(bits(float(int(a))) + bits(float(U16(b)))),
      SAME(bits(float(double(f32(a)) * f32(b) + 0.1))),
      CASE("bits(fmaxf(f32(a), -2))", bits(f32(a) > -2 ? f32(a) : -2)),
      CASE("bits(fminf(f32(a & 0x80000000), f32(b & 0x80000000)))", (a | b) & 0x80000000),
      CASE("bits(__saturatef(f32(a)))", bits(f32(a) > 0 ? std::min(f32(a), 1.0F) : 0)),
      CASE("__float2int_rz(f32(a))",
           std::isnan(f32(a)) ? 0 : int(std::clamp<double>(f32(a), INT32_MIN, INT32_MAX))),
      CASE("__float2uint_ru(f32(a))",
           f32(a) > 0 ? U32(std::min<double>(std::ceil(f32(a)), UINT32_MAX)) : 0),
  });
}

U32 host_fma(int rounding, U32 a, U32 b, U32 c) {
  std::fesetround(rounding);
  const volatile float first = f32(a);  // Keeps the operation between the two calls.
  const volatile float result = std::fmaf(first, f32(b), f32(c));
  std::fesetround(FE_TONEAREST);
  return bits(result);
}

TEST_F(SimArithmetic, DirectedRoundingMatchesTheHost) {
  expect_agreement({
      SAME(bits(roundf(f32(a)))),
      CASE("bits(__fadd_rz(f32(a), f32(b)))", host_fma(FE_TOWARDZERO, a, bits(1), b)),
      CASE("bits(__fsub_rd(f32(a), f32(b)))", host_fma(FE_DOWNWARD, b, bits(-1), a)),
      CASE("bits(__fmul_ru(f32(a), f32(b)))", host_fma(FE_UPWARD, a, b, 0x80000000)),
      CASE("bits(__fmaf_rd(f32(a), f32(b), f32(c)))", host_fma(FE_DOWNWARD, a, b, c)),
  });
}

TEST_F(SimArithmetic, TheCallersRoundingModeDoesNotReachAKernel) {
  const CUdeviceptr sum = upload<float>({1});
  check(launch(load("KERNEL k(float* p) { *p += 1e-20f; }"), {.threads = 1}, sum));
  std::fesetround(FE_UPWARD);
  cuCtxSynchronize();
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(download<float>(sum, 1)[0], 1);
}

TEST_F(SimArithmetic, E2m1RoundsTiesToEvenAndSaturates) {
  use(120);
  const CUdeviceptr values = upload<float>({0.25, 0.3, 0.75, -1.25, 2.5, 3.5, -5.1, 100});
  CUfunction kernel = load(R"(KERNEL k(float2* p) {
    p += threadIdx.x;
    asm("{ .reg .b8 q; .reg .b32 h; .reg .b16 x, y; cvt.rn.satfinite.e2m1x2.f32 q, %1, %0;"
        "cvt.rn.f16x2.e2m1x2 h, q; mov.b32 {x, y}, h; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y; }"
        : "+f"(p->x), "+f"(p->y)); })");
  check(launch(kernel, {.threads = 4}, values));
  EXPECT_THAT(download<float>(values, 8), testing::ElementsAre(0, 0.5, 1, -1, 2, 4, -6, 6));
}

TEST_F(SimArithmetic, ConversionsGiveTheNearestValue) {
  const std::string two_floats = R"( %0, %1, %2;", OUT, "f"(f32(a)), "f"(f32(b))))";
  const auto from_two = [&](const std::string& opcode, const char* type) {
    std::string text = "PTX(\"" + opcode + two_floats;
    return text.replace(text.find("OUT"), 3, type);
  };
  expect_agreement({
      CASE(from_two("cvt.rn.f16x2.f32", "U32"),
           f16().nearest(f32(a)) << 16 | f16().nearest(f32(b))),
      CASE(from_two("cvt.rn.bf16x2.f32", "U32"),
           bf16().nearest(f32(a)) << 16 | bf16().nearest(f32(b))),
      CASE(from_two("cvt.rn.satfinite.e4m3x2.f32", "U16"),
           e4m3().nearest(f32(a), true) << 8 | e4m3().nearest(f32(b), true)),
      CASE(R"(PTX("cvt.rz.bf16.f32 %0, %1;", U16, "f"(f32(a))))", bits(f32(a)) >> 16),
      CASE(R"(PTX("cvt.rn.f16x2.e4m3x2 %0, %1;", U32, "h"(U16(a))))",
           f16().nearest(e4m3().value(a >> 8)) << 16 | f16().nearest(e4m3().value(a))),
      CASE(R"(PTX("cvt.f32.f16 %0, %1;", U32, "h"(U16(a))))", bits(f16().value(a))),
  });
}

TEST_F(SimArithmetic, PairsOfHalvesRoundOnce) {
  expect_agreement({
      CASE(R"(PTX3("add.rn.f16x2 %0, %1, %2;"))", on_pairs(f16(), std::plus<>{}, a, b)),
      CASE(R"(PTX3("mul.rn.f16x2 %0, %1, %2;"))", on_pairs(f16(), std::multiplies<>{}, a, b)),
      CASE(R"(PTX3("fma.rn.f16x2 %0, %1, %2, %3;"))", on_pairs(f16(), fmal, a, b, c)),
      CASE(
          R"(PTX("fma.rn.bf16x2 %0, %1, %2, %3;", U32, "r"(U32(a)), "r"(U32(b)), "r"(0x80008000)))",
          on_pairs(bf16(), std::multiplies<>{}, a, b)),
      // Subnormals times 2^120, which is how a kernel decodes E4M3 with shifts.
      CASE(R"(PTX("fma.rn.bf16x2 %0, %1, %2, %3;", U32, "r"(U32(a) & 0x807F807F), "r"(0x7B807B80),
                  "r"(0x80008000)))",
           on_pairs(bf16(), std::multiplies<>{}, a & 0x807F807F, 0x7B807B80)),
      // 1.5 * (1 + 2^-7) is a tie, which the smallest subnormal breaks.
      CASE(R"(PTX("fma.rn.bf16x2 %0, %1, %2, %3;", U32, "r"(0x3FC03FC0), "r"(0x3F813F81),
                  "r"(0x80010001)))",
           0x3FC13FC2),
      CASE(R"(PTX("max.bf16x2 %0, %1, %2;", U32, "r"(U32(a) | 0x10001), "r"(U32(b))))",
           on_pairs(bf16(), fmaxl, a | 0x10001, b)),
  });
}

}  // namespace
}  // namespace cuda_sim::test
