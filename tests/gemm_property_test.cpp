// Seeded random shapes, formats, strides, variants and thread counts, between guard pages.
// RC_PARAMS="seed=N max_success=N" explores further.

#include <rapidcheck.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

std::int64_t between(std::int64_t first, std::int64_t last) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(first, last + 1));
}

template <typename T>
T one_of(const std::vector<T>& choices) {
  return choices[between(0, std::ssize(choices) - 1)];
}

/// Often small, often a multiple of 32, and otherwise anything.
std::int64_t extent(std::int64_t most) {
  return one_of<std::int64_t>({between(1, 9), 32 * between(1, most / 32), between(1, most)});
}

Format any_fp8() {
  const Format block = fp8_block(one_of<std::int64_t>({1, 1, 3, 8, 20, 32, 128, Format::kWhole}),
                                 one_of<std::int64_t>({32, 64, 96, 128, 128, 256, Format::kWhole}));
  const Format typed = block.with_scale_type(one_of<DType>({f32, f16, bf16, e8m0}));
  return one_of<Format>({typed, typed, typed, mxfp8})
      .with_layout(static_cast<ScaleLayout>(between(0, 3)));
}

Spacing any_spacing() {
  return one_of<Spacing>({Spacing::dense, static_cast<Spacing>(between(1, 4))});
}

GemmSpec any_spec() {
  const std::vector floats{f32, f16, bf16};
  GemmSpec spec{.n = extent(300),
                .k = extent(600),
                .a = one_of<Format>({one_of(floats), any_fp8()}),
                .b = any_fp8(),
                .out = one_of<DType>({f32, one_of(floats)})};
  if (between(0, 1) == 1) spec.bias = one_of(floats);
  if (between(0, 3) != 0) spec.variant = one_of(shared_runtime().variants(spec));
  return spec;
}

std::string current_case;

// A fault on a guard page ends the process, so say which case it was.
void report_fault(int signal) {
  if (::write(STDERR_FILENO, current_case.data(), current_case.size()) < 0) ::_exit(1);
  std::signal(signal, SIG_DFL);
}

void check_one_case() {
  const GemmSpec spec = any_spec();
  const std::int64_t m = between(0, 40) == 0 ? between(500, 1100) : extent(140);
  CaseOptions options{.alpha = static_cast<Alpha>(between(0, 2)),
                      .a = any_spacing(),
                      .b = any_spacing(),
                      .out = any_spacing(),
                      .seed = static_cast<std::uint64_t>(between(0, 1 << 30))};
  ThreadExecutor threads(static_cast<int>(between(2, 7)));
  current_case = to_string(spec) + " at M=" + std::to_string(m) + "\n";
  RC_LOG() << current_case;

  const GemmKernel kernel = Runtime(isolated_options()).compile(spec);
  for (const Weights weights : kBothWeights) {
    options.flush = Flush::start;
    GemmCase first(spec, m, options);
    first.run(kernel, weights);
    options.flush = Flush::end;
    GemmCase second(spec, m, options);
    second.run(kernel, weights, &threads);

    const testing::AssertionResult right = first.is_right();
    RC_LOG() << right.message();
    RC_ASSERT(static_cast<bool>(right));
    const bool same_bits = first.output_bits() == second.output_bits();
    RC_ASSERT(same_bits);
    for (GemmCase* call : {&first, &second}) {
      call->out.erase();
      RC_ASSERT(call->out.is_untouched());
    }
  }
}

TEST(GemmProperties, AnyCallIsRightRepeatableAndInBounds) {
  ::setenv("RC_PARAMS", full_run() ? "seed=1 max_success=20000" : "seed=1 max_success=1000", 0);
  const auto previous = std::signal(SIGSEGV, report_fault);
  EXPECT_TRUE(rc::check(check_one_case));
  std::signal(SIGSEGV, previous);
}

TEST(GemmPropertiesDeathTest, GuardPagesCatchAKernelThatReadsPastItsView) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const GemmCase call(parse_gemm("gemm n=8 k=64 a=f32 b=e4m3:row out=f32"), 1);
  GemmArgs args = call.args();
  const auto* codes = static_cast<const std::byte*>(args.b.values().data());
  args.b = {TensorView(codes + 1, e4m3, {8, 64}), args.b.scales()};
  EXPECT_DEATH(shared_runtime().compile(call.spec)(args), "");
}

}  // namespace
}  // namespace blockjit::test
