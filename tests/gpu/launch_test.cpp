// Streams, graphs, contexts, threads and bad arguments, on a GPU.

#include "codegen/temporary_folder.hpp"
#include "runtime/ops/gemm/reference.hpp"
#include "tests/gpu/graph.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/linear_case.hpp"
#include "tests/support/stack_case.hpp"

namespace blockjit::test {
namespace {

/// Long enough to split K. No native kernel takes these blocks, so on every card a call has two
/// launches and a workspace.
const GemmSpec kSpec{.m = {1, 16}, .n = 72, .k = 1040, .a = bf16, .b = fp8_block(64, 64)};
const Device kGpu = Device::cuda();

TEST(GpuLaunch, AGraphOfTheFirstCallReplaysWithNewDataAndAlphaAfterItsHandleIsGone) {
  Runtime runtime(isolated_options());
  GemmKernel kernel = runtime.compile(kSpec, kGpu);
  GemmCase call(kSpec, 5, {.alpha = Alpha::one});
  Mirror mirror(kGpu);
  const GemmArgs args = mirror.add(kernel, call.args());
  ASSERT_GT(args.workspace.bytes, 0);
  const Graph graph(mirror, [&] { kernel(args); });
  kernel = {};

  graph.replay();
  EXPECT_TRUE(call.is_right());
  const auto first = call.output_bits();
  call.a.values.set(4, 1039, 100);
  call.alpha.set(0, 0, -7.5);
  graph.replay();
  EXPECT_TRUE(call.is_right());
  EXPECT_NE(call.output_bits(), first);
}

TEST(GpuLaunch, AGraphComputesANewGlobalScaleOnEachReplay) {
  const QuantizeKernel kernel =
      shared_runtime().compile(QuantizeSpec{.k = 64, .in = f16, .out = nvfp4}, kGpu);
  GuardedMatrix in = bell_rows(f16, 3, 64, 0);
  const TestOperand out(nvfp4, 3, 64, Spacing::dense, Flush::end);
  float scale = 0;
  Mirror mirror(kGpu);
  const QuantizeArgs args{.in = mirror.add(in.view()),
                          .out = mirror.add(out.operand()),
                          .computed_encode_scale = mirror.add(TensorView(&scale, f32, {})),
                          .workspace = mirror.workspace(kernel.workspace_bytes(3)),
                          .stream = mirror.stream()};
  const Graph graph(mirror, [&] { kernel(args); });
  for (const float peak : {84.0F, 21.0F}) {
    in.set(2, 5, -peak);
    graph.replay();
    EXPECT_EQ(scale, 2688 / peak);
  }
}

/// Its dense part splits K, and so needs a workspace of its own beside the sums.
const GemmSpec kGated = parse_gemm(
    "gemm m=5 n=64 k=1040 a=bf16 b=e4m3:64x64 out=nvfp4:swizzled gate=gpt_oss bias=bf16");

TEST(GpuLaunch, AGraphOfAGatedGemmReadsItsAlphasAndItsEncodeScaleOnEachReplay) {
  const GemmKernel kernel = shared_runtime().compile(kGated, kGpu);
  GroupedCase call(kGated, 5, {}, {.alphas = 2});
  Mirror mirror(kGpu);
  const GemmArgs host = call.args();
  GemmArgs args = mirror.add(kernel, host);
  args.out = mirror.add(host.out, 1);  // Its rows are dense, but start on odd addresses.
  const Graph graph(mirror, [&] { kernel(args); });
  const auto replay_with = [&](const TensorView& scalar, float value) {
    *static_cast<float*>(const_cast<void*>(scalar.data())) = value;
    graph.replay();
  };
  for (const float value : {0.75F, 3.0F}) {
    for (const TensorView& scalar : {host.alpha, host.out_encode_scale}) {
      replay_with(scalar, value);
      EXPECT_TRUE(call.is_right());
    }
  }
  replay_with(host.out_encode_scale, 0);
  EXPECT_THAT(reference::dequantize_row(out_format(kGated), call.out.operand(), 4),
              testing::Each(testing::IsNan()));
}

TEST(GpuLaunch, AGatedGemmNeedsAWorkspaceThatStopsGrowingWithM) {
  const GemmSpec spec = parse_gemm("gemm n=8192 k=1 a=f32 b=e4m3:tensor out=f32 gate=silu");
  const GemmKernel kernel = shared_runtime().compile(spec, kGpu);
  EXPECT_EQ(kernel.workspace_bytes(kMaxRows), kernel.workspace_bytes(2048));
  EXPECT_LT(kernel.workspace_bytes(kMaxRows), 65 << 20);
  EXPECT_EQ(kernel.variant(kMaxRows), kernel.variant(2048));

  const GroupedCase call(spec, 2);
  Mirror mirror(kGpu);
  GemmArgs args = mirror.add(kernel, call.args());
  --args.workspace.bytes;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "but M=2 needs", [&] { kernel(args); }));
  args.workspace = {};
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, "gemm: workspace is missing", [&] { kernel(args); }));
}

TEST(GpuLaunch, AGraphOfALayerReadsItsSliceOfWeightsThatAreOnTheCard) {
  TestLayer layer(nvfp4, 72, 256);
  layer.weights.n = {.begin = 8, .end = 72};
  layer.weights.k = {.begin = 0, .end = 128};
  Mirror mirror(kGpu);
  LinearWeights on_card = layer.weights;
  for (TensorView* view : {&on_card.codes, &on_card.scales, &on_card.bias, &on_card.decode_scale,
                           &on_card.input_decode_scale}) {
    *view = mirror.add(*view);
  }
  mirror.upload();
  const Linear linear(shared_runtime(), on_card,
                      {.out = f32, .quantize_input = true, .m = 3, .device = kGpu});
  const GuardedMatrix in = bell_rows(bf16, 3, 128, 0);
  const GuardedMatrix out(f32, 3, 64);
  const Linear on_cpu(shared_runtime(), on_card, {.out = f32});
  on_cpu({.in = in.view(), .out = out.view()});
  EXPECT_TRUE(is_near(out, expected_output(layer.weights, in)));

  const LinearArgs args{.in = mirror.add(in.view()),
                        .out = mirror.add(out.view()),
                        .workspace = mirror.workspace(linear.workspace_bytes(3)),
                        .stream = mirror.stream()};
  const Graph graph(mirror, [&] { linear(args); });
  for (const std::uint32_t code : {7, 15}) {
    layer.operand.values.set_bits(9, 5, code);
    graph.replay();
    EXPECT_TRUE(is_near(out, expected_output(layer.weights, in, nvfp4)));
  }
}

TEST(GpuLaunch, OneHandleRunsOnTwoStreamsAtOnce) {
  const GemmKernel kernel = shared_runtime().compile(kSpec, kGpu);
  const std::array calls{GemmCase(kSpec, 16, {.seed = 1}), GemmCase(kSpec, 9, {.seed = 2})};
  std::array<Mirror, 2> mirrors{Mirror(kGpu), Mirror(kGpu)};
  const std::array args{mirrors[0].add(kernel, calls[0].args()),
                        mirrors[1].add(kernel, calls[1].args())};
  for (const Mirror& mirror : mirrors) mirror.upload();
  on_threads(2, [&](int thread) {
    for (int repeat = 0; repeat < 3; ++repeat) kernel(args[thread]);
  });
  const cuda::Current current(mirrors[0].context());
  cuda::check(BLOCKJIT_DRIVER(cuCtxSynchronize)(), "waiting for both streams");
  for (const int which : {0, 1}) {
    mirrors[which].download();
    EXPECT_TRUE(calls[which].is_right());
  }
}

TEST(GpuLaunch, ThreadsCompileAndCallOnEveryDeviceAtOnce) {
  Runtime runtime(isolated_options());
  on_threads(2 * static_cast<int>(places().size()), [&](int thread) {
    GemmCase call(kSpec, 1 + thread % 16);
    call.run(runtime.compile(kSpec, places()[thread / 2].device), Weights::in_place);
    EXPECT_TRUE(call.is_right());
  });
}

TEST(GpuLaunch, TheThreadKeepsTheContextThatItHad) {
  const auto current = [] {
    CUcontext context = nullptr;
    BLOCKJIT_CUDA_CALL(cuCtxGetCurrent, &context);
    return context;
  };
  const auto compile_and_call = [] {
    GemmCase(kSpec, 1).run(Runtime(isolated_options()).compile(kSpec, kGpu), Weights::in_place);
  };
  compile_and_call();
  EXPECT_EQ(current(), nullptr);
  const cuda::PrimaryContext other(places().back().device);
  const cuda::Current scope(other);
  compile_and_call();
  EXPECT_EQ(current(), other.get());
}

TEST(GpuLaunch, ViewsOffTheirAlignmentAreRightWithNoCompiling) {
  const GemmKernel kernel = shared_runtime().compile(kSpec, kGpu);
  const std::int64_t compiled = shared_runtime().counts().compiled;
  for (const auto& [a_offset, b_offset] : {std::pair{2, 0}, {0, 1}, {8, 8}}) {
    const GemmCase call(kSpec, 3);
    Mirror mirror(kGpu);
    const GemmArgs args{
        .a = mirror.add(call.a.values.view(), a_offset),
        .b = {mirror.add(call.b.values.view(), b_offset), mirror.add(call.b.scales.view())},
        .out = mirror.add(call.out.view(), 4),
        .stream = mirror.stream()};
    mirror.upload();
    kernel(args);
    mirror.download();
    EXPECT_TRUE(call.is_right());
  }
  EXPECT_EQ(shared_runtime().counts().compiled, compiled);
}

TEST(GpuLaunch, APrewarmedCacheNeedsNoNvrtc) {
  const TemporaryFolder folder;
  RuntimeOptions options = isolated_options();
  options.cache_dir = folder.path();
  Runtime builder(options);
  builder.prewarm({kSpec}, {.targets = {builder.target(kGpu)}});

  options.nvrtc = folder.path() / "absent.so";
  Runtime runtime(options);
  GemmCase call(kSpec, 4);
  call.run(runtime.compile(kSpec, kGpu), Weights::in_place);
  EXPECT_TRUE(call.is_right());
  EXPECT_EQ(runtime.counts().cached, builder.counts().compiled);
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "absent.so", [&] {
    return runtime.compile(DequantizeSpec{.k = 32, .in = mxfp8}, kGpu);
  }));
}

TEST(GpuLaunch, ABadArgumentIsNamedWithItsRemedy) {
  const GemmKernel kernel = shared_runtime().compile(kSpec, kGpu);
  const GemmCase call(kSpec, 3);
  Mirror mirror(kGpu);
  const GemmArgs good = mirror.add(kernel, call.args());
  mirror.upload();
  const auto rejects = [&](const char* text, const auto& spoil) {
    GemmArgs args = good;
    spoil(args);
    return fails_with(ErrorCode::invalid_argument, text, [&] { kernel(args); });
  };
  EXPECT_TRUE(
      rejects("Allocate workspace_bytes(max_m)", [](GemmArgs& args) { args.workspace = {}; }));
  EXPECT_TRUE(rejects("workspace is on cpu, but must be on cuda:0",
                      [](GemmArgs& args) { args.workspace.device = Device::cpu(); }));
  EXPECT_TRUE(rejects("but M=3 needs", [](GemmArgs& args) { --args.workspace.bytes; }));
  EXPECT_TRUE(rejects("a is on cpu, but must be on cuda:0. Copy it there",
                      [&](GemmArgs& args) { args.a = call.args().a; }));
  EXPECT_TRUE(rejects("an executor is given",
                      [](GemmArgs& args) { args.executor = &Executor::this_thread(); }));
  EXPECT_TRUE(rejects("a GPU needs bf16 at a multiple of 2",
                      [&](GemmArgs& args) { args.a = mirror.add(call.a.values.view(), 1); }));
  const PackedWeights packed = shared_runtime().pack(call.b.values.view());
  EXPECT_TRUE(rejects("a GPU reads weights in place",
                      [&](GemmArgs& args) { args.b = {packed, args.b.scales()}; }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "out is on cuda:0, but must be on cpu",
                         [&] { shared_runtime().compile(kSpec)(good); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "the device is cuda:99",
                         [] { return shared_runtime().compile(kSpec, Device::cuda(99)); }));
  mirror.download();
  EXPECT_TRUE(call.out.is_untouched());
}

}  // namespace
}  // namespace blockjit::test
