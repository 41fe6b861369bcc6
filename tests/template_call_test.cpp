// Calling a CPU template: how its arguments are checked, and how they reach it.

#include <cfenv>
#include <numeric>

#include "tests/support/own_templates.hpp"

namespace blockjit::test {
namespace {

using testing::ElementsAre;
using enum ErrorCode;

class TemplateCall : public OwnTemplates {
 protected:
  TemplateKernel compile(std::string_view text, std::vector<Constant> constants = {},
                         MRange m = {}) {
    return runtime.compile(
        TemplateSpec{.m = m, .source = open(text), .constants = std::move(constants)});
  }

  Runtime runtime{options()};
  std::vector<float> in{1, 2, 3, 4, 5, 6, 7, 8};
  std::vector<float> result = std::vector<float>(8, -1);
  TensorView x{in.data(), f32, {2, 4}};
  TensorView y{result.data(), f32, {2, 4}};
};

TEST_F(TemplateCall, ArgumentsComeByNameInAnyOrder) {
  const TemplateKernel scale = compile(kScaleSource, {{"K", 4}, {"Gain", 3}});
  scale({{"shift", 0.5}, {"y", y}, {"x", x}});
  EXPECT_THAT(result, ElementsAre(3.5, 6.5, 9.5, 12.5, 15.5, 18.5, 21.5, 24.5));
  scale({{"x", x}, {"y", y}, {"shift", 1U}});
  EXPECT_EQ(result[7], 25);
  scale({{"x", x}, {"y", y}});
  EXPECT_EQ(result[7], 24);
}

TEST_F(TemplateCall, AWrongArgumentIsNamedAndNothingIsWritten) {
  const TemplateKernel scale = compile(kScaleSource, {{"K", 4}}, {1, 2});
  std::vector<float> spare(64);
  const auto other = [&](Dims shape, Dims strides = {}) {
    return TensorView(spare.data(), f32, shape, strides);
  };
  const std::vector<std::pair<std::vector<Argument>, std::string>> mistakes{
      {{{"y", y}}, "scale: x is missing, but must be a tensor of f32 with shape [M, K]"},
      {{{"x", x}}, "scale: y is missing"},
      {{{"x", x}, {"y", y}, {"z", 1}}, "unknown argument 'z'; the template declares: x, y, shift"},
      {{{"x", x}, {"y", y}, {"x", x}}, "scale: x is given twice"},
      {{{"x", 1.0}, {"y", y}}, "scale: x is a float, but must be a tensor"},
      {{{"x", x}, {"y", y}, {"shift", x}}, "scale: shift is a tensor, but must be a scalar float"},
      {{{"x", x}, {"y", y}, {"shift", true}}, "scale: shift is a bool"},
      {{{"x", x}, {"y", y}, {"shift", 1e300}}, "scale: shift is 1e+300, which does not fit"},
      {{{"x", TensorView(in.data(), bf16, {2, 4})}, {"y", y}},
       "scale: x has dtype bf16, but must be f32"},
      {{{"x", x.on(Device::cuda())}, {"y", y}}, "scale: x is on cuda:0"},
      {{{"x", other({8})}, {"y", y}}, "scale: x has shape [8], but must be [M, K]"},
      {{{"x", other({1, 4})}, {"y", y}},
       "scale: y has shape [2, 4], but must be [M, K], which is [1, 4]"},
      {{{"x", other({2, 4}, {1, 2})}, {"y", y}},
       "scale: x has shape [2, 4] and strides [1, 2], but its last"},
      {{{"x", other({2, 4}, {8, 1})}, {"y", y}}, "does not declare it strided"},
      {{{"x", TensorView(reinterpret_cast<char*>(spare.data()) + 1, f32, {2, 4})}, {"y", y}},
       "a multiple of 4 bytes"},
      {{{"x", {x, x}}, {"y", y}}, "scale: x.scales is given, but f32 has no scales"},
      {{{"x", x}, {"y", TensorView(std::as_const(result).data(), f32, {2, 4})}},
       "scale: y is a view of const data"},
      {{{"x", y}, {"y", y}}, "scale: y overlaps x"},
      {{{"x", other({3, 4})}, {"y", TensorView(&spare[32], f32, {3, 4})}},
       "M is 3, but this handle was compiled for m=1..2"}};
  for (const auto& [arguments, message] : mistakes)
    EXPECT_TRUE(fails_with(invalid_argument, message, [&, &all = arguments] { scale(all); }));

  const std::vector<std::pair<TemplateLaunch, std::string>> launches{
      {{.tasks = -1}, "scale: tasks is -1, but must be from 0"},
      {{.grid = {2}}, "on the CPU, give tasks"},
      {{.stream = &spare}, "a stream is given"}};
  for (const auto& [launch, message] : launches) {
    EXPECT_TRUE(fails_with(invalid_argument, message,
                           [&, &how = launch] { scale({{"x", x}, {"y", y}}, how); }));
  }
  EXPECT_THAT(result, testing::Each(-1));
  EXPECT_TRUE(fails_with(invalid_argument, "the handle is empty", [] { TemplateKernel()({}); }));
}

TEST_F(TemplateCall, TheCallMayChooseTheTasksAndTheThreads) {
  const TemplateKernel count = compile(R"(
      #pragma blockjit entry count
      #pragma blockjit output f32 y[2, 4]
      void count(const Args& args, long task) { args.y.data[task] = 10 * args.tasks + task; })");
  EXPECT_TRUE(fails_with(invalid_argument, "count: tasks is missing", [&] { count({{"y", y}}); }));
  ThreadExecutor executor(2);
  count({{"y", y}}, {.tasks = 3, .executor = &executor});
  count({{"y", y}}, {.tasks = 0, .executor = &executor});
  EXPECT_THAT(result, ElementsAre(30, 31, 32, -1, -1, -1, -1, -1));
  EXPECT_EQ(executor.calls(), 1);
}

TEST_F(TemplateCall, EveryKindOfArgumentArrivesWhole) {
  const TemplateKernel report = compile(R"(
      #pragma blockjit entry report
      #pragma blockjit size S = 3
      #pragma blockjit scalar bool flag
      #pragma blockjit scalar int extra
      #pragma blockjit input int32 stack[S, M, min(S, 2) + extra] strided aligned 8
      #pragma blockjit scalar float real
      #pragma blockjit input e2m1 nibbles[2, 4] strided
      #pragma blockjit input int64 absent[S] optional
      #pragma blockjit output f32 y[2, 4]
      #pragma blockjit tasks (S + extra) / 5
      void report(const Args& args, long) {
        const float all[] = {1.0F * args.flag, args.real, 1.0F * args.extra, 1.0F * args.S, 1.0F * args.M,
                             1.0F * args.stack.row(2, 1)[3], 1.0F * args.nibbles.row(1)[1],
                             args.absent.data == nullptr ? 0.0F : 1.0F * args.absent.data[2]};
        for (int i = 0; i < 8; ++i) args.y.data[i] = all[i];
      })");
  std::vector<std::int32_t> numbers(64);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::vector<std::uint8_t> bytes{10, 11, 12, 13, 14};
  std::vector<Argument> arguments{
      {"stack", TensorView(numbers.data(), int32, {3, 2, 4}, {20, 6, 1})},
      {"nibbles", TensorView(bytes.data(), e2m1, {2, 4}, {6, 1})},
      {"flag", true},
      {"real", 0.25F},
      {"extra", 2},
      {"y", y}};
  report(arguments);
  EXPECT_THAT(result, ElementsAre(1, 0.25, 2, 3, 2, 2 * 20 + 6 + 3, 14, 0));

  const std::vector<std::int64_t> wide{7, 8, 9};
  arguments.emplace_back("absent", TensorView(wide.data(), int64, {3}));
  report(arguments);
  EXPECT_EQ(result[7], 9);

  arguments[0] = {"stack", TensorView(numbers.data(), int32, {3, 2, 4}, {20, 5, 1})};
  EXPECT_TRUE(fails_with(invalid_argument, "each row must start at a multiple of 8 bytes",
                         [&] { report(arguments); }));
  arguments[4] = {"extra", std::numeric_limits<std::int64_t>::max()};
  EXPECT_TRUE(fails_with(invalid_argument, "k.cpp:6: min(S, 2) + extra has no value",
                         [&] { report(arguments); }));
}

TEST_F(TemplateCall, ACallWithNoRowsStillRunsItsTasks) {
  const TemplateKernel total = compile(R"(
      #pragma blockjit entry total
      #pragma blockjit input f32 x[M]
      #pragma blockjit output f32 sum[]
      #pragma blockjit tasks 1
      void total(const Args& args, long) {
        *args.sum.data = 0;
        for (long i = 0; i < args.M; ++i) *args.sum.data += args.x.data[i];
      })");
  total({{"x", TensorView(in.data(), f32, {0})}, {"sum", TensorView(result.data(), f32, {})}});
  EXPECT_EQ(result[0], 0);
}

TEST_F(TemplateCall, TheCallersRoundingModeHasNoEffect) {
  const TemplateKernel third = compile(source_giving("x / 3"));
  float value = 1;
  std::fesetround(FE_DOWNWARD);
  third({{"out", TensorView(&value, f32, {})}});
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(value, 0x1.555556p-2F);
}

TEST_F(TemplateCall, SweptConstantsMakeVariants) {
  const Template source =
      open("#pragma blockjit sweep int A = 3, -1\n#pragma blockjit sweep dtype B = bf16, f32\n" +
           source_giving("A * blockjit::bits_of(B)"));
  EXPECT_THAT(runtime.variants(TemplateSpec{.source = source}),
              ElementsAre("a_3-b_bf16", "a_3-b_f32", "a_-1-b_bf16", "a_-1-b_f32"));
  EXPECT_EQ(result_of(runtime, {.source = source}), 48);
  EXPECT_EQ(result_of(runtime, {.source = source, .variant = "a_-1-b_f32"}), -32);
  EXPECT_EQ(result_of(runtime, {.source = source, .constants = {{"A", 5}}, .variant = "b_f32"}),
            160);
}

TEST_F(TemplateCall, ATemplateForOneKindOfDeviceIsRefusedByTheOther) {
  const Template for_gpu(write("k.cu", "#pragma blockjit entry f"));
  EXPECT_TRUE(fails_with(unsupported, "templates that are .cu files run only on GPUs",
                         [&] { return runtime.compile(TemplateSpec{.source = for_gpu}); }));
  EXPECT_TRUE(fails_with(unsupported, "run only on CPUs", [&] {
    return runtime.prewarm({TemplateSpec{.source = open(source_giving("1"))}},
                           {.targets = {Target("sm_80")}});
  }));
}

}  // namespace
}  // namespace blockjit::test
