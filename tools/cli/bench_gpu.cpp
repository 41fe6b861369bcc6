#include <list>
#include <map>

#include <blockjit/error.hpp>

#include "codegen/any_spec.hpp"
#include "runtime/cuda/gpu.hpp"
#include "tools/cli/bench_cases.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/measure/cast_problem.hpp"
#include "tools/measure/gpu_peer.hpp"

namespace blockjit::cli {
namespace {

using measure::GpuComparison;
using measure::GpuContender;
using measure::GpuPeer;

/// Events are steadier than a shared CPU's clock, so fewer rounds are enough.
constexpr measure::Rounds kRounds{.most = 15};

constexpr std::array kPeers{std::pair{"cublaslt_bf16", measure::PeerFormat::bf16},
                            std::pair{"cublaslt_fp8", measure::PeerFormat::block_fp8}};

std::string text_of(const Json& row) {
  std::string line = fmt::format(
      "{:>6}  {:<15}{:>11.4f}{:>10.1f}{:>8.1f}{:>9.0f}%{:>10.1e}{}", row["m"].get<std::int64_t>(),
      text(row["variant"]), 1e3 * row["seconds"].get<double>(), row["gflops"].get<double>(),
      row["gbps"].get<double>(), 100 * row["roofline"].get<double>(), row["error"].get<double>(),
      row["chosen"].get<bool>() ? "  chosen" : "        ");
  for (const auto& [name, peer] : row["peers"].items()) {
    line += fmt::format("  {} {:.4f} ms, speedup {:.2f}", name, 1e3 * peer["seconds"].get<double>(),
                        peer["speedup"].get<double>());
  }
  return line.erase(line.find_last_not_of(' ') + 1);
}

class GpuBench {
 public:
  explicit GpuBench(const Arguments& arguments)
      : arguments_(arguments),
        card_(cuda::find_gpu(Device::parse(arguments.device))),
        gpu_(measure::GpuStream::open(card_.device)),
        runtime_(arguments.runtime) {}

  int run(const std::vector<Spec>& specs) {
    // So that a spec with no kernel is reported before any time is spent.
    for (const Spec& spec : specs) static_cast<void>(runtime_.variants(spec, card_.device));
    measure::GpuRoofline roofline(*gpu_);
    int status = 0;
    for (const Spec& spec : specs) {
      print_heading(spec);
      // One spec that fails does not lose the others' rows.
      try {
        if (spec.op() == Op::gemm) {
          run_gemm(spec.gemm(), roofline);
        } else {
          run_cast(spec, roofline);
        }
      } catch (const std::exception& error) {
        fmt::print(stderr, "blockjit: {}\n", error.what());
        status = kFailure;
      }
    }
    if (arguments_.json) print_json(rows_);
    return status;
  }

 private:
  void run_gemm(const GemmSpec& spec, measure::GpuRoofline& roofline) {
    const GemmKernel planned = runtime_.compile(spec, card_.device);
    const std::vector<GemmKernel> kernels =
        arguments_.variants ? pin_each_variant(runtime_, spec, card_.device) : std::vector{planned};
    measure::LayerWeights weights(runtime_, spec, measure::Copies::many, gpu_.get());
    std::map<std::string, GpuPeer> peers;
    for (const auto& peer : kPeers) {
      try_peer(peer.first,
               [&] { peers.try_emplace(peer.first, runtime_, *gpu_, spec, peer.second); });
    }

    for (const std::int64_t m : sample_m(spec.m)) {
      measure::GemmProblem problem(spec, m, weights);
      std::vector<double> errors;
      std::vector<GpuContender> contenders;
      for (const GemmKernel& kernel : kernels) {
        errors.push_back(problem.check(kernel, measure::Weights::in_place));
        contenders.push_back({.queue = [&] { problem.run(kernel, measure::Weights::in_place); },
                              .copies = weights.copies()});
      }
      std::vector<std::string> names;
      for (auto& peer : peers) {
        try_peer(peer.first, [&] {
          const GpuPeer::Trial trial = peer.second.prepare(m);
          contenders.push_back(trial.contender);
          errors.push_back(trial.error);
          names.push_back(peer.first);
        });
      }

      const GpuComparison result = roofline.compare(contenders, kRounds);
      for (std::size_t i = 0; i < kernels.size(); ++i) {
        Json row = row_of(spec, m, kernels[i], problem.cost(), result, i);
        row["chosen"] = kernels[i].variant(m) == planned.variant(m);
        row["error"] = errors[i];
        for (std::size_t j = kernels.size(); j < contenders.size(); ++j) {
          row["peers"][names[j - kernels.size()]] = {
              {"seconds", measure::median(result.seconds[j])},
              {"speedup", measure::median_ratio(result.seconds[j], result.seconds[i])},
              {"error", errors[j]}};
        }
        add(row);
      }
    }
  }

  // A result that is not exact is an error.
  void run_cast(const Spec& spec, measure::GpuRoofline& roofline) {
    std::vector specs{spec};
    if (arguments_.variants) {
      specs.clear();
      for (const std::string& name : runtime_.variants(spec, card_.device)) {
        specs.push_back(with_choice(spec, m_of(spec), name));
      }
    }
    const Kernel planned = std::visit(
        [&](const auto& fields) -> Kernel { return runtime_.compile(fields, card_.device); },
        fields_of(spec));
    for (const std::int64_t m : sample_m(m_of(spec))) {
      std::list<measure::CastProblem> problems;
      std::vector<GpuContender> contenders;
      for (const Spec& each : specs) {
        auto& problem = problems.emplace_back(runtime_, each, m, measure::Copies::many, gpu_.get());
        problem.check();
        contenders.push_back({.queue = [&] { problem.run(); }, .copies = problem.copies()});
      }
      const GpuComparison result = roofline.compare(contenders, kRounds);
      std::size_t index = 0;
      for (const measure::CastProblem& problem : problems) {
        const measure::Cost cost{.bytes = static_cast<double>(problem.bytes())};
        Json row = row_of(spec, m, problem.kernel(), cost, result, index++);
        row["chosen"] = problem.kernel().variant(m) == planned.variant(m);
        add(row);
      }
    }
  }

  /// A peer that cannot run is left out, and each reason is given once.
  void try_peer(const std::string& name, const measure::Work& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      const std::string line = fmt::format("blockjit: {} is left out: {}\n", name, error.what());
      if (warnings_.insert(line).second) fmt::print(stderr, "{}", line);
    }
  }

  [[nodiscard]] Json row_of(const Spec& spec, std::int64_t m, const Kernel& kernel,
                            const measure::Cost& cost, const GpuComparison& result,
                            std::size_t contender) const {
    const double seconds = measure::median(result.seconds[contender]);
    Json row{{"spec", to_string(spec)},
             {"m", m},
             {"target", kernel.target().name()},
             {"variant", kernel.variant(m)},
             {"device", to_string(card_.device)},
             {"gpu", card_.name},
             {"seconds", seconds},
             {"gflops", cost.flops / seconds / 1e9},
             {"gbps", cost.bytes / seconds / 1e9},
             {"copy_gbps", measure::median(result.bytes_per_second) / 1e9},
             {"roofline", result.share_of_copy(contender, cost.bytes)},
             {"error", 0.0},
             {"peers", Json::object()}};
    if (is_simulated(card_)) row["warning"] = kSimulatedTimes;
    return row;
  }

  void add(const Json& row) {
    print(text_of(row));
    rows_.push_back(row);
  }

  void print_heading(const Spec& spec) const {
    print(fmt::format("{}\n{}, {}, against a device copy", to_string(spec), card_.target().name(),
                      card_.name));
    if (is_simulated(card_)) print(kSimulatedTimes);
    print(fmt::format("{:>6}  {:<15}{:>11}{:>10}{:>8}{:>10}{:>10}", "M", "variant", "ms", "GFLOP/s",
                      "GB/s", "roofline", "error"));
  }

  /// Beside JSON, the table serves as progress.
  void print(const std::string& line) const {
    std::FILE* stream = arguments_.json ? stderr : stdout;
    fmt::print(stream, "{}\n", line);
    std::fflush(stream);
  }

  const Arguments& arguments_;
  cuda::Gpu card_;
  std::unique_ptr<measure::GpuStream> gpu_;
  Runtime runtime_;
  std::set<std::string> warnings_;
  Json rows_ = Json::array();
};

}  // namespace

int bench_gpu(const Arguments& arguments) {
  const std::vector<Spec> specs = arguments.all_specs();
  return GpuBench(arguments).run(specs);
}

}  // namespace blockjit::cli
