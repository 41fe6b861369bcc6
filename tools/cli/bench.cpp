#include <set>

#include "runtime/settings.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/measure/gemm_problem.hpp"

namespace blockjit::cli {
namespace {

/// The ends of a range, and the usual batch sizes between them.
std::set<std::int64_t> sample_m(const MRange& range) {
  constexpr std::int64_t kLargestEnd = 16384;
  std::set<std::int64_t> sizes{range.min};
  for (const std::int64_t m : {4, 16, 64, 128, 512}) {
    if (m > range.min && m < range.max) sizes.insert(m);
  }
  if (range.max <= kLargestEnd) sizes.insert(range.max);
  return sizes;
}

void print_row(const Json& row) {
  fmt::print("{:>6}  {:<14}{:>11.4f}{:>10.1f}{:>8.1f}{:>9.0f}%{:>10.1e}{}\n",
             row["m"].get<std::int64_t>(), row["variant"].get<std::string>(),
             1e3 * row["seconds"].get<double>(), row["gflops"].get<double>(),
             row["gbps"].get<double>(), 100 * row["roofline"].get<double>(),
             row["error"].get<double>(), row["chosen"].get<bool>() ? "  chosen" : "");
  std::fflush(stdout);
}

class Bench {
 public:
  explicit Bench(const Arguments& arguments)
      : arguments_(arguments),
        device_(Device::parse(arguments.device)),
        runtime_(arguments.runtime),
        weights_(arguments.in_place ? measure::Weights::in_place : measure::Weights::packed) {}

  void run(const std::vector<Spec>& specs) {
    // So that a spec with no kernel is reported before any time is spent.
    for (const Spec& spec : specs) static_cast<void>(runtime_.compile(spec.gemm(), device_));
    measure::Roofline roofline(Settings(arguments_.runtime).num_threads);
    for (const Spec& spec : specs) run(spec.gemm(), roofline);
    if (arguments_.json) print_json(rows_);
  }

 private:
  void run(const GemmSpec& spec, measure::Roofline& roofline) {
    const GemmKernel planned = runtime_.compile(spec, device_);
    const std::vector<GemmKernel> kernels =
        arguments_.variants ? pin_each_variant(spec) : std::vector{planned};
    measure::LayerWeights weights(runtime_, spec);
    if (!arguments_.json) {
      fmt::print("{}\n{}, {} threads, weights {}\n{:>6}  {:<14}{:>11}{:>10}{:>8}{:>10}{:>10}\n",
                 to_string(spec), planned.target().name(), roofline.threads(),
                 arguments_.in_place ? "in place" : "packed", "M", "variant", "ms", "GFLOP/s",
                 "GB/s", "roofline", "error");
    }
    for (const std::int64_t m : sample_m(spec.m)) {
      measure::GemmProblem problem(spec, m, weights);
      std::vector<double> errors;
      std::vector<measure::Work> contenders;
      for (const GemmKernel& kernel : kernels) {
        errors.push_back(problem.check(kernel, weights_));
        contenders.emplace_back([&] { problem.run(kernel, weights_); });
      }
      const auto result =
          roofline.compare(contenders, {.seconds = arguments_.variants ? 3.0 : 1.0});
      for (std::size_t i = 0; i < kernels.size(); ++i) {
        const double seconds = measure::median(result.seconds[i]);
        rows_.push_back({{"spec", to_string(spec)},
                         {"m", m},
                         {"target", planned.target().name()},
                         {"variant", kernels[i].variant(m)},
                         {"chosen", kernels[i].variant(m) == planned.variant(m)},
                         {"packed", !arguments_.in_place},
                         {"threads", roofline.threads()},
                         {"seconds", seconds},
                         {"gflops", problem.cost().flops / seconds / 1e9},
                         {"gbps", problem.cost().bytes / seconds / 1e9},
                         {"roofline", result.share_of_roofline(i, problem.cost())},
                         {"error", errors[i]}});
        if (!arguments_.json) print_row(rows_.back());
      }
    }
  }

  std::vector<GemmKernel> pin_each_variant(GemmSpec spec) {
    std::vector<GemmKernel> kernels;
    for (const std::string& name : runtime_.variants(spec, device_)) {
      spec.variant = name;
      kernels.push_back(runtime_.compile(spec, device_));
    }
    return kernels;
  }

  const Arguments& arguments_;
  Device device_;
  Runtime runtime_;
  measure::Weights weights_;
  Json rows_ = Json::array();
};

}  // namespace

int bench(const Arguments& arguments) {
  Bench(arguments).run(arguments.all_specs());
  return 0;
}

}  // namespace blockjit::cli
