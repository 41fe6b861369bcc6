// A user's program, which follows the first release's manual and headers. See README.md before you
// edit it. Its argument is an empty folder to work in.

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <source_location>
#include <utility>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;
namespace fs = std::filesystem;

namespace {

int failures = 0;

void expect(bool holds, const std::source_location& at = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u does not hold\n", at.file_name(), at.line());
  ++failures;
}

template <typename Action>
bool throws(bj::ErrorCode code, const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const bj::Error& error) {
    const std::runtime_error& standard = error;
    return error.code() == code && *standard.what() != '\0';
  }
  return false;
}

bool are_all(const std::vector<float>& values, float wanted) {
  return std::ranges::all_of(values, [&](float value) { return value == wanted; });
}

class Serial final : public bj::Executor {
 public:
  void parallel_for(std::int64_t count, Task task) override {
    for (std::int64_t index = 0; index < count; ++index) task(index);
  }
  [[nodiscard]] int threads() const override { return std::min(Executor::threads(), 2); }
};

constexpr std::int64_t kSize = 128;
constexpr std::uint8_t kOneInE4m3 = 0x38;
const std::string kGemmText = "gemm m=1..2 n=128 k=128 a=f32 b=e4m3:128x128 out=f32 bias=f32";
const bj::GemmSpec kGemm{.m = {1, 2},
                         .n = kSize,
                         .k = kSize,
                         .a = bj::f32,
                         .b = bj::fp8_block(128, 128),
                         .out = bj::f32,
                         .bias = bj::f32,
                         .variant = ""};

void vocabulary() {
  constexpr bj::Format kFormat = bj::Format(bj::DType::e4m3, 1, 64, bj::DType::f32)
                                     .with_scale_type(bj::e8m0)
                                     .with_layout(bj::ScaleLayout::colmajor);
  static_assert(kFormat.element() == bj::e4m3 && kFormat.scaled() && kFormat.block_rows() == 1 &&
                kFormat.block_cols() == 64 && kFormat.scale_type() == bj::e8m0 &&
                kFormat.layout() == bj::ScaleLayout::colmajor);
  static_assert(bj::fp8_row.block_cols() == bj::Format::kWhole && !bj::Format().scaled());
  expect(bj::Format::parse("e4m3:1x64:e8m0:colmajor") == kFormat);
  const std::vector<std::pair<bj::Format, std::string>> names{
      {bj::f16, "f16"},
      {bj::bf16, "bf16"},
      {bj::fp8_row, "e4m3:row"},
      {bj::fp8_tensor, "e4m3:tensor"},
      {bj::mxfp8.with_layout(bj::ScaleLayout::rowmajor), "mxfp8"},
      {bj::mxfp4.with_layout(bj::ScaleLayout::swizzled8x4), "mxfp4:swizzled8x4"},
      {bj::nvfp4.with_layout(bj::ScaleLayout::swizzled), "nvfp4:swizzled"}};
  for (const auto& [format, name] : names) expect(bj::to_string(format) == name);
  expect(bj::to_string(bj::e2m1) == "e2m1");

  static_assert(bj::MRange().min == 1 && bj::MRange(3) == bj::MRange(3, 3) &&
                bj::MRange(3).max == 3);
  const bj::Spec spec = bj::Spec::parse(kGemmText);
  expect(spec.op() == bj::Op::gemm && spec.gemm() == kGemm && bj::to_string(kGemm) == kGemmText);
  expect(throws(bj::ErrorCode::invalid_spec, [&] { return spec.quantize(); }));

  static_assert(bj::Device::cuda(1).is_cuda() && bj::Device::cuda().index() == 0);
  expect(bj::Device::parse("cuda:1") == bj::Device::cuda(1));
  expect(bj::to_string(bj::Device::cpu()) == "cpu");
  const std::vector<bj::Target> targets = bj::Target::all();
  expect(std::ranges::count(targets, bj::Target("avx2")) == 1);
  expect(bj::Target("generic").name() == "generic");
  expect(throws(bj::ErrorCode::invalid_argument, [] { return bj::Target("none"); }));
  for (const bj::ErrorCode code :
       {bj::ErrorCode::unsupported, bj::ErrorCode::system, bj::ErrorCode::wrong_result}) {
    expect(bj::Error(code, "text").code() == code);
  }
}

void views() {
  const std::array<std::int64_t, 2> sizes{2, 3};
  const bj::Dims shape(sizes);
  static_assert(bj::Dims::kMaxRank >= 3);
  expect(shape.size() == 2 && shape[1] == 3 && std::ranges::equal(shape, sizes));
  const std::array<float, 6> values{};
  const bj::TensorView view(values.data(), bj::f32, shape, {1, 2});
  expect(view && !bj::TensorView() && view.data() == values.data() && view.dtype() == bj::f32);
  expect(view.shape() == shape && view.strides() == bj::Dims{1, 2} && !view.writable());
  expect(view.on(bj::Device::cuda()).device() == bj::Device::cuda());
  const bj::Operand operand(view, view);
  expect(operand.values() && operand.scales() && !operand.packed() && !bj::Operand().values());
}

void gemm(bj::Runtime& runtime) {
  const std::vector<float> ones(2 * kSize, 1);
  const std::vector<std::uint8_t> bytes(kSize * kSize, kOneInE4m3);
  const float two = 2;
  std::vector<float> out(2 * kSize);
  const bj::TensorView codes(bytes.data(), bj::e4m3, {kSize, kSize});
  const bj::TensorView scale(&two, bj::f32, {});

  const bj::GemmKernel kernel = runtime.compile(kGemm, bj::Device::cpu());
  const bj::Kernel& any = kernel;
  expect(kernel.spec() == kGemm && any.device() == bj::Device::cpu());
  expect(any.target() == runtime.target() && any.target() == runtime.target(bj::Device::cpu()));
  expect(std::ranges::count(runtime.variants(kGemm, bj::Device::cpu()), any.variant(2)) == 1);
  expect(throws(bj::ErrorCode::invalid_argument, [] { return bj::GemmKernel().device(); }));

  Serial serial;
  std::vector<std::byte> room(runtime.packed_bytes(codes, bj::Device::cpu()) + 64);
  const std::span aligned =
      std::span(room).subspan(-reinterpret_cast<std::uintptr_t>(room.data()) % 64);
  const bj::PackedWeights owned = runtime.pack(codes);
  const bj::PackedWeights placed = runtime.pack(
      codes, bj::Device::cpu(), bj::PackOptions{.memory = aligned, .executor = &serial});
  expect(placed.bytes().data() == aligned.data() && bj::PackedWeights().bytes().empty());

  std::vector<std::byte> scratch(any.workspace_bytes(2));
  for (const bj::Operand& weights : {bj::Operand(codes, scale), bj::Operand(owned, scale),
                                     bj::Operand(bj::PackedWeights(placed.bytes()), scale)}) {
    std::ranges::fill(out, 0);
    kernel(bj::GemmArgs{.a = bj::TensorView(ones.data(), bj::f32, {2, kSize}),
                        .b = weights,
                        .out = {out.data(), bj::f32, {2, kSize}},
                        .bias = {ones.data(), bj::f32, {kSize}},
                        .alpha = scale,
                        .workspace = bj::Workspace{.data = scratch.data(),
                                                   .bytes = scratch.size(),
                                                   .device = bj::Device::cpu()},
                        .executor = &serial,
                        .stream = nullptr});
    expect(are_all(out, 4 * kSize + 1));
  }

  std::int64_t sum = 0;
  std::int64_t* const total = &sum;
  const bj::Executor::Task::Function add = [](const void* context, std::int64_t index) {
    **static_cast<std::int64_t* const*>(context) += index;
  };
  bj::Executor::this_thread().parallel_for(
      4, bj::Executor::Task(add, static_cast<const void*>(&total)));
  expect(sum == 6);
}

void casts_and_layers(bj::Runtime& runtime) {
  const bj::Format swizzled = bj::nvfp4.with_layout(bj::ScaleLayout::swizzled);
  const bj::QuantizeSpec encoding{.m = {},
                                  .k = kSize,
                                  .in = bj::f32,
                                  .out = bj::nvfp4,
                                  .rounding = bj::ScaleRounding::ceil,
                                  .variant = ""};
  const bj::RelayoutSpec moving{
      .m = {}, .k = kSize, .in = bj::nvfp4, .out = swizzled, .variant = ""};
  const bj::DequantizeSpec decoding{
      .m = {}, .k = kSize, .in = swizzled, .out = bj::f32, .variant = ""};
  expect(bj::Spec(encoding).op() == bj::Op::quantize && bj::Spec(encoding).quantize() == encoding);
  expect(bj::Spec(moving).op() == bj::Op::relayout && bj::Spec(moving).relayout() == moving);
  expect(bj::Spec(decoding).op() == bj::Op::dequantize &&
         bj::Spec(decoding).dequantize() == decoding);
  expect(bj::Spec::parse("quantize k=32 in=f32 out=mxfp4 rounding=floor").quantize().rounding ==
         bj::ScaleRounding::floor);

  // 2688 / 5.25 is a power of two, so every step is exact.
  constexpr float kValue = 5.25;
  const std::vector<float> plain(kSize * kSize, kValue);
  std::vector<std::uint8_t> bytes(kSize * kSize);
  std::vector<float> out(kSize * kSize);
  float global = 0;
  const bj::TensorView in(plain.data(), bj::f32, {kSize, kSize});
  const bj::TensorView codes(bytes.data(), bj::e2m1, {kSize, kSize});
  const bj::TensorView rows(&bytes[kSize * 64], bj::e4m3, {kSize, 8});
  const bj::TensorView tiles(&bytes[kSize * 72], bj::e4m3, {kSize * 8});
  const bj::TensorView encode_scale(&global, bj::f32, {});
  const bj::QuantizeKernel quantize = runtime.compile(encoding);
  const bj::RelayoutKernel relayout = runtime.compile(moving);
  const bj::DequantizeKernel dequantize = runtime.compile(decoding);
  expect(quantize.spec() == encoding && relayout.spec() == moving && dequantize.spec() == decoding);
  quantize(bj::QuantizeArgs{.in = in,
                            .out = {codes, rows},
                            .encode_scale = {},
                            .computed_encode_scale = encode_scale,
                            .workspace = {},
                            .executor = nullptr,
                            .stream = nullptr});
  relayout(bj::RelayoutArgs{.in = rows,
                            .out = tiles,
                            .m = kSize,
                            .workspace = {},
                            .executor = nullptr,
                            .stream = nullptr});
  dequantize(bj::DequantizeArgs{.in = {codes, tiles},
                                .out = {out.data(), bj::f32, {kSize, kSize}},
                                .decode_scale = {},
                                .encode_scale = encode_scale,
                                .workspace = {},
                                .executor = nullptr,
                                .stream = nullptr});
  expect(global == 512 && out == plain);

  const bj::LinearWeights half{.format = bj::nvfp4,
                               .codes = codes,
                               .scales = rows,
                               .bias = {},
                               .decode_scale = {},
                               .encode_scale = encode_scale,
                               .input_decode_scale = {},
                               .input_encode_scale = encode_scale,
                               .n = bj::Slice{.begin = 0, .end = kSize / 2},
                               .k = bj::Slice{.begin = 0, .end = kSize},
                               .owner = nullptr};
  bj::Linear layer;
  layer = bj::Linear::fused(runtime, {half, half},
                            bj::LinearOptions{.in = bj::f32,
                                              .out = bj::f32,
                                              .quantize_input = true,
                                              .pack = true,
                                              .m = {1, kSize},
                                              .executor = &bj::Executor::this_thread(),
                                              .device = bj::Device::cpu()});
  expect(layer.n() == kSize && layer.k() == kSize && layer.device() == bj::Device::cpu());
  expect(!layer.specs().empty());
  std::vector<std::byte> scratch(layer.workspace_bytes(kSize));
  layer(bj::LinearArgs{.in = in,
                       .out = {out.data(), bj::f32, {kSize, kSize}},
                       .workspace = {scratch.data(), scratch.size()},
                       .executor = nullptr,
                       .stream = nullptr});
  expect(are_all(out, kValue * kValue * kSize));
}

void write_model(const fs::path& folder) {
  fs::create_directory(folder);
  std::ofstream(folder / "config.json") << R"({"model_type": "llama", "torch_dtype": "float32"})";
  std::string header = R"({"__metadata__": {"format": "pt"}, "model.layers.0.mlp.up_proj.weight":
      {"dtype": "F32", "shape": [128, 128], "data_offsets": [0, 65536]}})";
  header.resize(248, ' ');
  const std::uint64_t size = header.size();
  const std::vector<float> values(kSize * kSize, 7);
  std::ofstream file(folder / "model.safetensors", std::ios::binary);
  file.write(reinterpret_cast<const char*>(&size), sizeof size) << header;
  file.write(reinterpret_cast<const char*>(values.data()), sizeof(float) * kSize * kSize);
}

void checkpoints(bj::Runtime& runtime, const fs::path& work) {
  const std::string name = "model.layers.0.mlp.up_proj";
  write_model(work / "plain");
  const bj::SafetensorsFile file(work / "plain/model.safetensors");
  const bj::SafetensorsFile::Tensors& tensors = file.tensors();
  const bj::SafetensorsFile::Tensor& tensor = tensors.at(name + ".weight");
  const bj::SafetensorsFile::Metadata& metadata = file.metadata();
  expect(tensor.dtype == "F32" && tensor.shape.size() == 2 && tensor.offset == 256);
  expect(metadata.at("format") == "pt" &&
         file.view(name + ".weight").data() == tensor.bytes.data());
  expect(file.view(name + ".weight", bj::f32).shape() == bj::Dims{kSize, kSize});
  expect(throws(bj::ErrorCode::bad_file, [&] { return bj::SafetensorsFile(work / "absent"); }));

  bj::ConvertProgress last;
  const bj::ConvertReport report = bj::convert(
      runtime, work / "plain", work / "fp8",
      bj::ConvertOptions{.to = bj::fp8_block(128, 128),
                         .source = {},
                         .skip = {},
                         .dry_run = false,
                         .threads = 1,
                         .progress = [&](const bj::ConvertProgress& now) { last = now; }});
  expect(last.total > 0 && last.done == last.total && last.resumed == 0);
  const bj::ConvertReport::Layer& converted = report.layers.at(0);
  expect(converted.name == name && converted.source.n == kSize && converted.left_alone.empty());
  expect(converted.error == 0 && report.left_out.empty() && report.warnings.empty());
  for (const bj::ConvertReport::File& written : report.files) {
    expect(std::cmp_equal(fs::file_size(work / "fp8" / written.name), written.bytes) &&
           !written.resumed);
  }

  const bj::Checkpoint model(work / "fp8",
                             bj::CheckpointOptions{.block_size = 128, .allow_unscaled = false});
  const bj::Checkpoint::Layers& layers = model.layers();
  const bj::Checkpoint::Layer& listed = layers.at(name);
  expect(listed.format == bj::fp8_block(128, 128) && listed.k == kSize && !listed.experts);
  expect(model.view(name + ".weight").data() == model.weights(name, std::nullopt).codes.data());
  const std::vector<float> in(kSize, 1);
  std::vector<float> out(kSize);
  const bj::Linear layer(runtime, model.weights(name), {.in = bj::f32});
  layer({.in = {in.data(), bj::f32, {1, kSize}}, .out = {out.data(), bj::f32, {1, kSize}}});
  expect(are_all(out, 7 * kSize));

  const std::vector<bj::Spec> specs = bj::model_specs(
      work / "fp8", bj::ModelOptions{.tp = 1, .a = bj::f16, .b = std::nullopt, .out = bj::f32});
  expect(bj::to_string(specs.at(0)) == "gemm n=128 k=128 a=f16 b=e4m3:128x128 out=f32");
}

void deployment(const fs::path& work) {
  const fs::path folder = work / "kernels";
  int messages = 0;
  bj::Runtime builder(bj::RuntimeOptions{
      .cache_dir = folder,
      .cache_path = std::vector<fs::path>{},
      .jit = true,
#ifdef __aarch64__  // The first release did not run there.
      .cpu_target = bj::Target("neon"),
#else
      .cpu_target = bj::Target("generic"),
#endif
      .num_threads = 1,
      .perf_map = false,
      .log_level = bj::LogLevel::trace,
      .log_sink = [&](bj::LogLevel /*level*/, std::string_view /*text*/) { ++messages; },
      .nvrtc = std::nullopt,
      .cache_max_size = 1 << 30,
      .record = work / "recorded.txt"});
  static_assert(bj::LogLevel::debug < bj::LogLevel::info &&
                bj::LogLevel::warn < bj::LogLevel::error);
  expect(builder.cache_dir() == folder);

  std::ofstream(work / "layers.txt") << "# One layer.\n" << kGemmText << '\n';
  bool finished = false;
  const bj::PrewarmReport report = builder.prewarm(
      bj::read_manifest(work / "layers.txt"),
      bj::PrewarmOptions{
          .targets = {builder.target()},
          .jobs = 1,
          .keep_going = true,
          .progress = [&](std::int64_t done, std::int64_t total) { finished = done == total; }});
  expect(report.compiled > 0 && report.cached == 0 && report.failures.empty());
  expect(report.oldest_driver == 0 && finished && messages > 0);

  bj::Runtime engine({.cache_dir = "",
                      .cache_path = std::vector{folder},
                      .jit = false,
                      .cpu_target = builder.target(),
                      .log_level = bj::LogLevel::off});
  static_cast<void>(engine.compile(kGemm));
  const bj::CacheCounts counts = engine.counts();
  expect(counts.compiled == 0 && counts.cached > 0);
  expect(throws(bj::ErrorCode::not_cached,
                [&] { return engine.compile(bj::QuantizeSpec{.k = 32, .out = bj::mxfp8}); }));

  const bj::CacheEntry entry = bj::list_cache(folder).at(0);
  expect(entry.state == bj::CacheEntry::State::good && entry.problem.empty());
  expect(entry.state != bj::CacheEntry::State::stale &&
         entry.state != bj::CacheEntry::State::damaged);
  expect(std::cmp_equal(fs::file_size(entry.path), entry.bytes) &&
         entry.config.starts_with("gemm"));
  expect(!entry.compiler.empty() && entry.last_used.time_since_epoch().count() > 0);
  const bj::CacheRemoval pruned = bj::prune_cache(folder, 1 << 30);
  expect(pruned.entries == 0 && pruned.bytes == 0 && pruned.bytes_left > 0);
  expect(bj::clear_cache(folder).entries == report.compiled);
  expect(builder.rebuild().compiled == report.compiled);
}

void measuring(const fs::path& work) {
  bj::Runtime runtime({.cache_dir = work / "tuned", .num_threads = 1});
  bj::GemmSpec spec = kGemm;
  spec.m = 1;
  const bj::Measurement row = runtime
                                  .benchmark(spec, bj::BenchmarkOptions{.device = bj::Device::cpu(),
                                                                        .variants = false,
                                                                        .in_place = true})
                                  .at(0);
  expect(row.m == 1 && row.variant == runtime.compile(spec).variant(1) && row.chosen &&
         row.planned);
  expect(row.seconds > 0 && row.spread >= 0 && row.gflops > 0 && row.gbps > 0 && row.roofline > 0);
  expect(row.error < 1e-5);

  int reports = 0;
  const bj::TuneResult result =
      runtime
          .tune(spec, bj::TuneOptions{.device = bj::Device::cpu(),
                                      .in_place = true,
                                      .progress = [&](const bj::TuneResult&) { ++reports; }})
          .at(0);
  expect(reports == 1 && result.m == spec.m && result.planned_variant == row.variant);
  expect(result.speedup > 0 && result.noise >= 0 && result.dropped.empty());
  expect(runtime.compile(spec).variant(1) ==
         (result.stored ? result.challenger : result.planned_variant));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: api_1 EMPTY_FOLDER");
  bj::Runtime runtime;
  vocabulary();
  views();
  gemm(runtime);
  casts_and_layers(runtime);
  checkpoints(runtime, argv[1]);
  deployment(argv[1]);
  measuring(argv[1]);
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
