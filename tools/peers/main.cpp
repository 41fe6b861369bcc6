// Times our FP8 GEMMs beside ggml and oneDNN. docs/benchmarks.md gives the method.

#include <fmt/format.h>
#include <omp.h>

#include <CLI/CLI.hpp>
#include <limits>

#include "codegen/text.hpp"
#include "runtime/reference/gemm.hpp"
#include "tools/measure/gemm_problem.hpp"
#include "tools/peers/peer.hpp"
#include "tools/peers/report.hpp"

namespace blockjit::peers {
namespace {

using measure::Weights;

struct Options {
  std::vector<std::array<std::int64_t, 2>> shapes{{1024, 2048},  {5120, 5120}, {17408, 5120},
                                                  {5120, 17408}, {2112, 7168}, {7168, 2048}};
  std::vector<std::int64_t> batch_sizes{1, 4, 16, 64, 128, 512};
  int threads = 2;
  measure::Rounds rounds{.least = 9, .most = 61, .seconds = 4};
};

/// An f32 matrix in the same kind of memory as ours.
struct OwnedMatrix {
  Mapping memory;
  Matrix matrix;

  OwnedMatrix(std::int64_t rows, std::int64_t cols)
      : memory(rows * cols * sizeof(float)),
        matrix{.values = std::span(reinterpret_cast<float*>(memory.bytes().data()), rows * cols),
               .rows = rows,
               .cols = cols} {}

  OwnedMatrix(const Format& format, const Operand& source)
      : OwnedMatrix(source.values().shape()[0], source.values().shape()[1]) {
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      std::ranges::copy(reference::dequantize_row(format, source, row),
                        &matrix.values[row * matrix.cols]);
    }
  }
};

GemmSpec spec_of(std::int64_t n, std::int64_t k, const Format& a) {
  return {.n = n, .k = k, .a = a, .b = fp8_block(128, 128), .out = f32};
}

/// One shape of weights, as each contender stores them.
class Layer {
 public:
  Layer(Runtime& runtime, std::int64_t n, std::int64_t k, int threads)
      : kernels_{runtime.compile(spec_of(n, k, bf16)),
                 runtime.compile(spec_of(n, k, fp8_block(1, 128)))},
        weights_(runtime, spec()),
        dequantized_(spec().b, weights_.plain()),
        peers_{make_ggml_q8_0(dequantized_.matrix, threads),
               make_ggml_bf16(dequantized_.matrix, threads), make_onednn_f32(dequantized_.matrix)} {
  }

  [[nodiscard]] std::vector<std::string> peer_names() const {
    std::vector<std::string> names(peers_.size());
    std::ranges::transform(peers_, names.begin(), &Peer::name);
    return names;
  }

  Row compare(std::int64_t m, measure::Roofline& roofline, const measure::Rounds& rounds) {
    std::array problems{measure::GemmProblem(kernels_[0].spec(), m, weights_),
                        measure::GemmProblem(kernels_[1].spec(), m, weights_)};
    const OwnedMatrix a(spec().a, problems[0].activations());
    const OwnedMatrix out(m, spec().n);

    std::vector<measure::Work> contenders;
    contenders.reserve(peers_.size() + kModes.size() * 2);
    for (const auto& peer : peers_)
      contenders.push_back(checked(*peer, a.matrix, out.matrix, problems[0]));
    for (std::size_t mode = 0; mode < kModes.size(); ++mode) {
      for (const Weights weights : {Weights::in_place, Weights::packed}) {
        problems[mode].check(kernels_[mode], weights);
        contenders.emplace_back(
            [&, mode, weights] { problems[mode].run(kernels_[mode], weights); });
      }
    }
    const measure::Comparison result = roofline.compare(contenders, rounds);

    Row row{.n = spec().n,
            .k = spec().k,
            .m = m,
            .peer_seconds = {},
            .ours = {},
            .bytes_per_second = measure::median(result.bytes_per_second),
            .flops_per_second = measure::median(result.flops_per_second)};
    for (std::size_t peer = 0; peer < peers_.size(); ++peer)
      row.peer_seconds.push_back(measure::median(result.seconds[peer]));
    for (std::size_t mode = 0; mode < kModes.size(); ++mode) {
      row.ours[mode] = outcome(result, peers_.size() + 2 * mode, problems[mode].cost());
    }
    return row;
  }

 private:
  [[nodiscard]] const GemmSpec& spec() const { return kernels_[0].spec(); }

  static measure::Work checked(Peer& peer, const Matrix& a, const Matrix& out,
                               const measure::GemmProblem& problem) {
    std::ranges::fill(out.values, std::numeric_limits<float>::quiet_NaN());
    measure::Work call = peer.bind(a, out);
    call();
    const double error = problem.error_of(TensorView(out.values.data(), f32, {out.rows, out.cols}));
    if (error <= peer.tolerance()) return call;
    throw std::runtime_error(fmt::format("{} has a relative error of {:.2e}", peer.name(), error));
  }

  [[nodiscard]] Outcome outcome(const measure::Comparison& result, std::size_t in_place,
                                const measure::Cost& cost) const {
    const measure::Series& packed = result.seconds[in_place + 1];
    double speedup = std::numeric_limits<double>::infinity();
    for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
      speedup = std::min(speedup, measure::median_ratio(result.seconds[peer], packed));
    }
    return {.seconds = measure::median(packed),
            .speedup = speedup,
            .roofline = result.share_of_roofline(in_place + 1, cost),
            .in_place = measure::median_ratio(packed, result.seconds[in_place])};
  }

  std::array<GemmKernel, kModes.size()> kernels_;
  measure::LayerWeights weights_;
  OwnedMatrix dequantized_;
  std::array<std::unique_ptr<Peer>, 3> peers_;
};

void compare_lookups(Runtime& runtime) {
  const GemmSpec spec = spec_of(5120, 5120, bf16);
  const auto times = measure::interleave(
      {[&] { static_cast<void>(runtime.compile(spec)); }, onednn_cache_hit(16, spec.n, spec.k)},
      {});
  fmt::print(
      "A repeated compile takes {:.0f} ns, and a hit in oneDNN's primitive cache {:.0f} ns: a "
      "ratio of {:.2f}.\n",
      1e9 * measure::median(times[0]), 1e9 * measure::median(times[1]),
      measure::median_ratio(times[0], times[1]));
}

void run(const Options& options) {
  omp_set_num_threads(options.threads);
  Runtime runtime(
      {.cache_dir = "", .jit = true, .cpu_target = Target("avx2"), .num_threads = options.threads});
  measure::Roofline roofline(options.threads);
  fmt::print("{}, {} threads. {}. {}.\n", measure::cpu_name(), options.threads, start_ggml(),
             start_onednn());

  std::vector<Row> rows;
  for (const auto& [n, k] : options.shapes) {
    Layer layer(runtime, n, k, options.threads);
    if (rows.empty()) print_header(layer.peer_names());
    for (const std::int64_t m : options.batch_sizes)
      print_row(rows.emplace_back(layer.compare(m, roofline, options.rounds)));
  }
  print_summary(rows);
  compare_lookups(runtime);
}

std::array<std::int64_t, 2> parse_shape(const std::string& text) {
  const auto sizes = split(text, ',');
  const std::array shape{parse_integer(sizes.front()).value_or(0),
                         parse_integer(sizes.back()).value_or(0)};
  if (sizes.size() != 2 || shape[0] < 1 || shape[1] < 1 || shape[1] % 32 != 0) {
    throw CLI::ValidationError("--shape",
                               quote(text) + " is not N,K with K a multiple of 32, as Q8_0 needs");
  }
  return shape;
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app("Times blockjit's FP8 GEMMs beside ggml and oneDNN, all on AVX2");
  std::vector<std::string> shapes;
  app.add_option("--shape", shapes, "Weights; may be repeated")->type_name("N,K");
  app.add_option("--m", options.batch_sizes, "Batch sizes M,M")
      ->delimiter(',')
      ->check(CLI::Range(1, 16384));
  app.add_option("--threads", options.threads, "Threads")->check(CLI::Range(1, 1024));
  app.add_option("--seconds", options.rounds.seconds,
                 "Time for each row, once it has had 9 rounds");
  try {
    app.parse(argc, argv);
    if (!shapes.empty()) options.shapes.resize(shapes.size());
    std::ranges::transform(shapes, options.shapes.begin(), parse_shape);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  run(options);
  return 0;
}

}  // namespace
}  // namespace blockjit::peers

int main(int argc, char** argv) {
  try {
    return blockjit::peers::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "peers: %s\n", error.what());
    return 1;
  }
}
