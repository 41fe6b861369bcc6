// Users' own CUDA templates: the example, launches, compile errors and the commands.

#include <cmath>

#include "tests/gpu/graph.hpp"
#include "tests/gpu/template_case.hpp"
#include "tests/support/cast_case.hpp"

namespace blockjit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kExample = BLOCKJIT_SOURCE "/examples/templates/rmsnorm_fp8.cu";

/// The float64 definition, for one row.
std::vector<double> rmsnorm(const GuardedMatrix& x, std::int64_t row, const GuardedMatrix& weight) {
  double squares = 0;
  for (std::int64_t k = 0; k < x.cols(); ++k) squares += std::pow(x.value(row, k), 2);
  std::vector<double> out(x.cols());
  for (std::int64_t k = 0; k < x.cols(); ++k)
    out[k] = x.value(row, k) / std::sqrt(squares / x.cols() + 1e-6) * weight.value(0, k);
  return out;
}

/// The largest error in `out`, as a part of the largest value in the same block.
double worst_error(const TestOperand& out, const GuardedMatrix& x, const GuardedMatrix& weight) {
  const std::int64_t block = x.cols() / out.scales.cols();
  double worst = 0;
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    const std::vector<double> wanted = rmsnorm(x, row, weight);
    for (std::int64_t k = 0; k < x.cols(); ++k) {
      const double amax = std::abs(std::ranges::max(
          std::span(wanted).subspan(k / block * block, block), {}, [](double v) { return v * v; }));
      const double found = out.values.value(row, k) * out.scales.value(row, k / block);
      const double error = std::abs(found - wanted[k]) / amax;
      if (std::isnan(error)) return INFINITY;
      worst = std::max(worst, error);
    }
  }
  return worst;
}

TEST_F(CudaTemplate, TheExampleNormalizesAndQuantizesRowsForOurGemm) {
  const GuardedMatrix x = bell_rows(bf16, 3, 1280, 6, Spacing::padded_rows);
  const GuardedMatrix weight = bell_rows(bf16, 1, 1280, 1);
  const GemmSpec gemm = parse_gemm("gemm m=3 n=16 k=1280 a=e4m3:1x128 b=e4m3:128x128 out=f32");
  for (const Place& place : places()) {
    GemmCase product(gemm, 3);
    call(place.compile(TemplateSpec{.source = Template(kExample), .constants = {{"K", 1280}}}),
         {{"x", x.view()}, {"weight", weight.vector()}, {"out", product.a.operand()}});
    // The largest codes of E4M3 are 32 apart, and a block's amax becomes 448.
    EXPECT_LE(worst_error(product.a, x, weight), 16.001 / 448) << place.target().name();
    if (&place != &places().front() && !full_run()) continue;
    product.run(place.compile(gemm), Weights::in_place);
    EXPECT_TRUE(product.is_right());
  }
}

TEST_F(CudaTemplate, TheExampleAlsoWritesFourBitCodes) {
  const GuardedMatrix x = bell_rows(bf16, 2, 96);
  const GuardedMatrix weight = bell_rows(bf16, 1, 96, 1);
  const TestOperand out(mxfp4, 2, 96, Spacing::dense, Flush::end);
  call(places().back().compile(
           TemplateSpec{.source = Template(kExample), .constants = {{"K", 96}, {"Out", mxfp4}}}),
       {{"x", x.view()}, {"weight", weight.vector()}, {"out", out.operand()}});
  // The worst is an amax that becomes 5, between the codes 4 and 6.
  EXPECT_LE(worst_error(out, x, weight), 0.2001);
}

/// Writes the launch's sizes, and the last word of its dynamic shared memory after a store there.
std::string probe(std::string_view pragmas) {
  return std::string(pragmas) + R"(
#pragma blockjit entry probe
#pragma blockjit output int32 seen[7]
#pragma blockjit scalar int words = 1
extern "C" __global__ void probe(Args args) {
  extern __shared__ volatile int shared[];
  if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z != 0) return;
  shared[args.words - 1] = args.words;
  int* seen = args.seen.data;
  const dim3 sizes[]{gridDim, blockDim};
  for (const dim3 size : sizes) *seen++ = size.x, *seen++ = size.y, *seen++ = size.z;
  *seen = shared[args.words - 1];
})";
}

constexpr std::string_view kLaunch = R"(
#pragma blockjit grid 2, 3, 4
#pragma blockjit threads 8, 2, 3
#pragma blockjit shared_bytes 80 * 1024)";

class CudaTemplateLaunch : public CudaTemplate {
 protected:
  std::array<int, 7> seen{};
  TensorView view{seen.data(), int32, {7}};
};

TEST_F(CudaTemplateLaunch, ComesFromThePragmasUnlessTheCallGivesIt) {
  for (const Place& place : places()) {
    const TemplateKernel kernel = place.compile(TemplateSpec{.source = open(probe(kLaunch))});
    call(kernel, {{"seen", view}, {"words", 20 * 1024}});
    EXPECT_THAT(seen, ElementsAre(2, 3, 4, 8, 2, 3, 20 * 1024));
    call(kernel, {{"seen", view}, {"words", 16 * 1024}},
         {.grid = {1, 5}, .threads = {96}, .shared_bytes = 64 * 1024});
    EXPECT_THAT(seen, ElementsAre(1, 5, 1, 96, 1, 1, 16 * 1024));
  }
}

TEST_F(CudaTemplateLaunch, NeedsNoPragmas) {
  call(compile(probe("")), {{"seen", view}, {"words", 12 * 1024}},
       {.grid = {2}, .threads = {1, 2}, .shared_bytes = 48 * 1024});
  EXPECT_THAT(seen, ElementsAre(2, 1, 1, 1, 2, 1, 12 * 1024));
}

TEST_F(CudaTemplateLaunch, ThatIsMissingOrTooLargeIsNamed) {
  const TemplateKernel kernel = compile(probe(""));
  const std::vector<std::pair<const char*, TemplateLaunch>> cases{
      {"grid is missing", {.threads = {1}}},
      {"threads is missing", {.grid = {1}}},
      {"tasks is for the CPU", {.tasks = 1}},
      {"grid.y is 65536", {.grid = {1, 65536}, .threads = {1}}},
      {"threads.x is 0", {.grid = {1}, .threads = {0}}},
      {"threads is [64, 32, 1]", {.grid = {1}, .threads = {64, 32}}},
      {"shared_bytes is 49153", {.grid = {1}, .threads = {1}, .shared_bytes = 49153}}};
  for (const auto& one : cases) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, one.first,
                           [&] { call(kernel, {{"seen", view}}, one.second); }));
  }
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "shared_bytes is 1000000",
                         [&] { return compile(probe("#pragma blockjit shared_bytes 1000000")); }));
}

TEST_F(CudaTemplateLaunch, IsCapturedByAGraphWithItsArguments) {
  const TemplateKernel kernel = compile(probe(kLaunch));
  Mirror mirror(kernel.device());
  const TensorView on_gpu = mirror.add(view);
  const Graph graph(mirror,
                    [&] { kernel({{"seen", on_gpu}, {"words", 9}}, {.stream = mirror.stream()}); });
  for (int replay = 0; replay < 2; ++replay) {
    seen = {};
    graph.replay();
    EXPECT_THAT(seen, ElementsAre(2, 3, 4, 8, 2, 3, 9));
  }
}

/// A template that writes one value, after the lines of `before`.
std::string writing(std::string_view value, std::string_view before = "") {
  return fmt::format(R"({}
#pragma blockjit entry put
#pragma blockjit inout f32 y[1]
#pragma blockjit grid 1
#pragma blockjit threads 1
extern "C" __global__ void put(Args args) {{ float& y = args.y.data[0]; y = {}; }})",
                     before, value);
}

TEST_F(CudaTemplate, ACompileErrorShowsTheUsersFileAndLine) {
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "mine.cu(6): error",
                         [&] { return compile(writing("unknown")); }));
  write_file(folder.path() / "part.cuh", "#pragma once\n\nconstexpr int kValue = unknown;\n");
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "part.cuh(3): error",
                         [&] { return compile(writing("1", "#include \"part.cuh\"")); }));
}

TEST_F(CudaTemplate, AWrongEntryPointIsNamed) {
  const std::vector<std::pair<const char*, std::string>> cases{
      {"mine.cu(1): error", R"(extern "C" __global__ void other(Args) {})"},
      {"mine.cu(1): error", R"(extern "C" __global__ void put(float*) {})"},
      {"put must be declared extern \"C\"", "__global__ void put(Args) {}"},
      {"__global__", R"(extern "C" void put(Args) {})"}};
  for (const auto& one : cases) {
    EXPECT_TRUE(fails_with(ErrorCode::compile_failed, one.first, [&] {
      return compile("#pragma blockjit entry put\n#pragma blockjit output f32 y[1]\n" + one.second);
    })) << one.second;
  }
}

TEST_F(CudaTemplate, AHeaderWithPragmaOnceMayBeIncludedTwice) {
  write_file(folder.path() / "part.cuh", "#pragma once\nconstexpr int kValue = 7;\n");
  float y = 0;
  call(compile(writing("kValue", "#include \"part.cuh\"\n#include \"./part.cuh\"")),
       {{"y", TensorView(&y, f32, {1})}});
  EXPECT_EQ(y, 7);
}

TEST_F(CudaTemplate, OurHeadersAndTheStandardOnesCompileWithNoWarning) {
  const std::string text = writing(
      "std::exp(y) + std::sqrt(std::abs(y)) + rsqrtf(y) + std::tanh(y) + std::isnan(NAN) + "
      "std::uint8_t{UINT8_MAX}; std::memcpy(&y, &y, std::size_t{0})",
      "#include <cmath>\n#include <cstdint>\n#include <cstring>\n#include <stddef.h>\n"
      "#include <blockjit/templates/scales.hpp>");
  float y = 4;
  call(compile(text), {{"y", TensorView(&y, f32, {1})}});
  EXPECT_NEAR(y, std::exp(4) + 2 + 0.5 + std::tanh(4) + 1 + 255, 1e-3);
  ASSERT_EQ(run("blockjit prewarm --target sm_80 'template file=mine.cu'"), 0) << err;
  EXPECT_THAT(err, testing::Not(HasSubstr("warning")));
}

TEST_F(CudaTemplate, MayHaveItsOwnInlineMacroAndFunctionsWithNoDeviceKeyword) {
  float y = 0;
  call(compile(writing("one()", R"(
#define INLINE inline
#include <blockjit/templates/elements.hpp>
INLINE float one() { return blockjit::decode<blockjit::e4m3>(0x38); })")),
       {{"y", TensorView(&y, f32, {1})}});
  EXPECT_EQ(y, 1);
}

TEST_F(CudaTemplate, EachAllowedOptionIsAccepted) {
  const std::vector<std::vector<std::string>> lists{
      {"-DVALUE=1", "-UOTHER", "-w", "--std=c++20", "--fmad=true", "--ftz=true", "--prec-div=false",
       "--prec-sqrt=false", "--maxrregcount=64", "--extra-device-vectorization", "--restrict",
       "--device-as-default-execution-space", "--device-int128", "--diag-suppress=177"},
      {"-DVALUE=1", "--use_fast_math", "--diag-suppress=177", "--diag-suppress=550"},
      {"-DVALUE=1", "--std=c++17"}};
  for (const std::vector<std::string>& options : lists) {
    float y = 0;
    call(compile(writing("VALUE", "#include <blockjit/templates/scales.hpp>"),
                 {.compiler_options = options}),
         {{"y", TensorView(&y, f32, {1})}});
    EXPECT_EQ(y, 1);
  }
}

TEST_F(CudaTemplate, TheExampleIsPrewarmedWithNoGpuAndThenRunsWithNoCompiler) {
  std::string targets;
  const json info = run_json("blockjit info");
  for (const json& target : info.at("targets")) {
    const std::string name = target.at("name");
    if (name.starts_with("sm_") || name.starts_with("compute_"))
      targets += (targets.empty() ? "" : ",") + name;
  }
  const std::string spec = fmt::format(" 'template file={} K=256 m=2'", kExample);
  ASSERT_EQ(
      run("CUDA_VISIBLE_DEVICES= CUDA_SIM_DEVICES= blockjit prewarm --target " + targets + spec), 0)
      << err;
  for (const Place& place : places()) {
    EXPECT_EQ(run("BLOCKJIT_NVRTC=$PWD/absent.so BLOCKJIT_JIT=off blockjit check --device " +
                  to_string(place.device) + spec),
              0)
        << out << err;
  }
}

TEST_F(CudaTemplate, EveryVariantOfTheExampleIsBenchmarked) {
  const json rows = run_json(fmt::format(
      "blockjit bench --variants --device cuda 'template file={} K=256 m=2'", kExample));
  ASSERT_EQ(rows.size(), 3);
  for (const json& row : rows) EXPECT_GT(row.at("seconds"), 0) << row;
}

TEST_F(CudaTemplate, AWrongVariantFailsBenchAndIsDroppedByTune) {
  write_file(folder.path() / "mine.cu",
             writing("Step == 3 ? y : y + 1", "#pragma blockjit sweep int Step = 1, 2, 3"));
  const std::string rest = " --device cuda 'template file=mine.cu m=1'";
  EXPECT_EQ(run("blockjit bench --variants" + rest), 1);
  EXPECT_THAT(out + err, HasSubstr("step_3"));
  const json dropped = run_json("blockjit tune" + rest).at(0).at("dropped");
  ASSERT_EQ(dropped.size(), 1);
  EXPECT_THAT(dropped.dump(), HasSubstr("step_3"));
}

}  // namespace
}  // namespace blockjit::test
