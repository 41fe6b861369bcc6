// Runs one FP8 layer on built-in data, and shows its error, its speed and how long it takes to
// start.

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include <blockjit/blockjit.hpp>

#include "codegen/temporary_folder.hpp"
#include "codegen/text.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/ops/gemm/problem.hpp"

namespace blockjit {
namespace {

/// Starts a runtime and gets the handle, as a new process would.
GemmKernel start(const char* label, const RuntimeOptions& options, const GemmSpec& spec) {
  std::optional<Runtime> runtime;
  GemmKernel kernel;
  const double seconds =
      measure::seconds_of([&] { kernel = runtime.emplace(options).compile(spec); });
  const CacheCounts counts = runtime ? runtime->counts() : CacheCounts{};
  fmt::print("{:<12}{:8.2f} ms  ({} compiled, {} read from disk)\n", label, 1e3 * seconds,
             counted(counts.compiled, "variant"), counts.cached);
  return kernel;
}

void demo() {
  const GemmSpec spec{.n = 5120, .k = 5120, .a = bf16, .b = fp8_block(128, 128), .out = f32};
  const TemporaryFolder cache;
  const RuntimeOptions options{.cache_dir = cache.path(), .cache_path = {{}}, .jit = true};
  const Runtime runtime(options);
  fmt::print("{}\n{}, target {}\n\n", to_string(spec), host_name(), runtime.target().name());
  start("cold start", options, spec);
  const GemmKernel kernel = start("warm start", options, spec);

  measure::Roofline roofline(Settings(options).num_threads, runtime.target());
  measure::LayerWeights weights(runtime, spec);
  fmt::print(
      "\nOn {}, with packed weights that come from "
      "memory:\n{:>5}{:>10}{:>10}{:>10}{:>16}\n",
      counted(roofline.threads(), "thread"), "M", "ms", "GFLOP/s", "roofline", "relative error");
  for (const std::int64_t m : {1, 4, 16, 128}) {
    measure::GemmBatch problem(spec, m, weights);
    const double error = problem.check(kernel, measure::Weights::packed);
    const auto call = [&] { problem.run(kernel, measure::Weights::packed); };
    const auto result = roofline.compare({measure::by_wall_clock(call)}, {.seconds = 0.5});
    const double seconds = measure::median(result.seconds[0]);
    fmt::print("{:>5}{:>10.2f}{:>10.1f}{:>9.0f}%{:>16.1e}\n", m, 1e3 * seconds,
               problem.cost().flops / seconds / 1e9,
               100 * result.share_of_roofline(0, problem.cost()), error);
  }
}

}  // namespace
}  // namespace blockjit

int main() {
  try {
    blockjit::demo();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "demo: %s\n", error.what());
    return 1;
  }
}
