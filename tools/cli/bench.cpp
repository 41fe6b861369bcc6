#include "codegen/any_spec.hpp"
#include "runtime/settings.hpp"
#include "tools/cli/bench_cases.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/measure/cast_problem.hpp"
#include "tools/measure/gemm_problem.hpp"

namespace blockjit::cli {
namespace {

void print_row(const Json& row) {
  fmt::print("{:>6}  {:<15}{:>11.4f}{:>10.1f}{:>8.1f}{:>9.0f}%{:>10.1e}{}\n",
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
        threads_(Settings(arguments.runtime).num_threads) {}

  void run(const std::vector<Spec>& specs) {
    // So that a spec with no kernel is reported before any time is spent.
    for (const Spec& spec : specs) static_cast<void>(runtime_.variants(spec, device_));
    measure::Roofline roofline(threads_);
    for (const Spec& spec : specs) {
      if (spec.op() == Op::gemm) {
        run_gemm(spec.gemm(), roofline);
      } else {
        run_cast(spec);
      }
    }
    if (arguments_.json) print_json(rows_);
  }

 private:
  void run_gemm(const GemmSpec& spec, measure::Roofline& roofline) {
    const GemmKernel planned = runtime_.compile(spec, device_);
    const std::vector<GemmKernel> kernels =
        arguments_.variants ? pin_each_variant(runtime_, spec, device_) : std::vector{planned};
    measure::LayerWeights weights(runtime_, spec);
    const bool packed = !arguments_.in_place;
    const auto placement = packed ? measure::Weights::packed : measure::Weights::in_place;
    print_heading(spec, packed ? "weights packed" : "weights in place");
    for (const std::int64_t m : sample_m(spec.m)) {
      measure::GemmProblem problem(spec, m, weights);
      std::vector<double> errors;
      std::vector<measure::Work> contenders;
      for (const GemmKernel& kernel : kernels) {
        errors.push_back(problem.check(kernel, placement));
        contenders.emplace_back([&] { problem.run(kernel, placement); });
      }
      const auto result =
          roofline.compare(contenders, {.seconds = arguments_.variants ? 3.0 : 1.0});
      for (std::size_t i = 0; i < kernels.size(); ++i) {
        add_row(spec, m, kernels[i], measure::median(result.seconds[i]), problem.cost(),
                {{"chosen", kernels[i].variant(m) == planned.variant(m)},
                 {"packed", packed},
                 {"roofline", result.share_of_roofline(i, problem.cost())},
                 {"error", errors[i]}});
      }
    }
  }

  // These ops have one variant, and a result that is not exact is an error.
  void run_cast(const Spec& spec) {
    print_heading(spec, "against memcpy");
    for (const std::int64_t m : sample_m(m_of(spec))) {
      measure::CastProblem problem(runtime_, spec, m, measure::Copies::many);
      problem.check();
      measure::MemcpyProblem copy(problem.bytes(), threads_);
      const auto seconds = measure::interleave({[&] { problem.run(); }, [&] { copy.run(); }}, {});
      add_row(spec, m, problem.kernel(), measure::median(seconds[0]),
              {.bytes = static_cast<double>(problem.bytes()), .flops = 0},
              {{"chosen", true},
               {"roofline", measure::median_ratio(seconds[1], seconds[0])},
               {"error", 0.0}});
    }
  }

  void print_heading(const Spec& spec, const char* note) const {
    if (arguments_.json) return;
    fmt::print("{}\n{}, {} threads, {}\n{:>6}  {:<15}{:>11}{:>10}{:>8}{:>10}{:>10}\n",
               to_string(spec), runtime_.target(device_).name(), OpenMpExecutor(threads_).threads(),
               note, "M", "variant", "ms", "GFLOP/s", "GB/s", "roofline", "error");
  }

  void add_row(const Spec& spec, std::int64_t m, const Kernel& kernel, double seconds,
               const measure::Cost& cost, const Json& rest) {
    Json row{{"spec", to_string(spec)},
             {"m", m},
             {"target", kernel.target().name()},
             {"variant", kernel.variant(m)},
             {"threads", OpenMpExecutor(threads_).threads()},
             {"seconds", seconds},
             {"gflops", cost.flops / seconds / 1e9},
             {"gbps", cost.bytes / seconds / 1e9}};
    row.update(rest);
    if (!arguments_.json) print_row(row);
    rows_.push_back(row);
  }

  const Arguments& arguments_;
  Device device_;
  Runtime runtime_;
  std::optional<int> threads_;
  Json rows_ = Json::array();
};

}  // namespace

int bench(const Arguments& arguments) {
  if (arguments.startup) return bench_startup(arguments);
  if (Device::parse(arguments.device).is_cuda()) return bench_gpu(arguments);
  Bench(arguments).run(arguments.all_specs());
  return 0;
}

}  // namespace blockjit::cli
