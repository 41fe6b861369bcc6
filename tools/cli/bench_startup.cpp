#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/temporary_folder.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/cuda/gpu.hpp"
#include "runtime/measure/gpu_stream.hpp"
#include "runtime/measure/timing.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/program.hpp"
#include "tools/cli/shown.hpp"

namespace blockjit::cli {
namespace {

using measure::Series;

RuntimeOptions with_only(RuntimeOptions options, const std::filesystem::path& cache) {
  options.cache_dir = cache;
  options.cache_path.emplace();
  options.jit = true;
  options.cache_max_size = 0;
  options.record = "";
  return options;
}

// The compile writes no entry, so that a slow disk cannot flatter the ratio.
std::vector<Series> time_handles(const RuntimeOptions& options, const Spec& spec, Device device) {
  const std::string text = to_string(spec);
  const auto start = [&](const std::filesystem::path& cache) {
    Runtime runtime(with_only(options, cache));
    const Spec opened = Spec::parse(text);  // This reads a template's files.
    std::visit([&](const auto& fields) { static_cast<void>(runtime.compile(fields, device)); },
               fields_of(opened));
  };
  const TemporaryFolder filled;
  return measure::interleave({[&] { start(""); }, [&] { start(filled.path()); }}, {});
}

/// The seconds of a `compile` whose handle is alive.
double time_repeats(const RuntimeOptions& options, const Spec& spec, Device device) {
  Runtime runtime(with_only(options, ""));
  const auto time = [&](const auto& fields) {
    const Kernel kept = runtime.compile(fields, device);
    const auto repeat = [&] { static_cast<void>(runtime.compile(fields, device)); };
    return measure::median(measure::interleave({repeat}, {}).front());
  };
  return std::visit(time, fields_of(spec));
}

std::vector<Series> time_prewarms(const RuntimeOptions& options, const Spec& spec, Target target) {
  const auto prewarm = [&](const TemporaryFolder& cache) {
    Runtime(with_only(options, cache.path())).prewarm({spec}, {.targets = {target}, .jobs = 1});
  };
  const TemporaryFolder filled;
  return measure::interleave({[&] { prewarm(TemporaryFolder()); }, [&] { prewarm(filled); }}, {});
}

/// Each variant that a handle would hold, compiled by NVRTC and by nvcc.
Json against_nvcc(const std::filesystem::path& nvcc, const Spec& spec, Target target,
                  const Toolchain& toolchain) {
  const Plan plan = make_plan(spec, target, Chip{});
  Json rows = Json::array();
  for (const std::size_t index : plan.used_variants()) {
    const Variant& variant = plan.variants[index];
    const TemporaryFolder folder;
    const std::filesystem::path source = folder.path() / "kernel.cu";
    write_new_file(source, variant.backend->source(spec, target, variant.name));
    const std::vector<std::string> words{is_ptx(target) ? "-ptx" : "-cubin",
                                         "-std=c++17",
                                         "--fmad=false",
                                         "-lineinfo",
                                         fmt::format("-arch={}", target.name()),
                                         "-o",
                                         folder.path() / "kernel.out",
                                         source};
    const auto seconds = measure::interleave(
        {[&] { run_program(nvcc, words); },
         [&] { variant.backend->generate(spec, target, variant.name, toolchain); }},
        {});
    rows.push_back({{"variant", variant.name},
                    {"nvcc_seconds", measure::median(seconds[0])},
                    {"nvrtc_seconds", measure::median(seconds[1])},
                    {"speedup", measure::median_ratio(seconds[0], seconds[1])}});
  }
  return rows;
}

void print_row(const Json& row, bool with_target) {
  fmt::print("{:>12.2f}{:>10.3f}{:>8.0f}  {}{}\n", 1e3 * row["compile_seconds"].get<double>(),
             1e3 * row["hit_seconds"].get<double>(), row["ratio"].get<double>(), text(row["spec"]),
             with_target ? " for " + text(row["target"]) : "");
  if (row.contains("repeat_seconds")) {
    fmt::print("{:32}a repeated compile takes {:.0f} ns\n", "",
               1e9 * row["repeat_seconds"].get<double>());
  }
  if (row.contains("warning")) fmt::print("{:32}{}\n", "", text(row["warning"]));
  for (const Json& variant : row.value("nvcc", Json::array())) {
    fmt::print("{:32}{}: NVRTC {:.0f} ms, nvcc {:.0f} ms, speedup {:.2f}\n", "",
               text(variant["variant"]), 1e3 * variant["nvrtc_seconds"].get<double>(),
               1e3 * variant["nvcc_seconds"].get<double>(), variant["speedup"].get<double>());
  }
  std::fflush(stdout);
}

}  // namespace

int bench_startup(const Arguments& arguments) {
  const std::vector<Spec> specs = arguments.all_specs();
  const std::vector<Target> targets = arguments.all_targets(Runtime(arguments.runtime));
  if (arguments.nvcc && !std::ranges::all_of(targets, is_cuda)) {
    fail(ErrorCode::invalid_argument, "--nvcc is for CUDA targets alone, such as --target sm_90a");
  }
  if (arguments.nvcc && std::ranges::count(specs, Op::user_template, &Spec::op) != 0)
    fail(ErrorCode::invalid_argument,
         "--nvcc is for the library's own kernels, and not for templates");
  const std::filesystem::path nvcc = arguments.nvcc ? find_cuda_program("nvcc") : "";
  const Device device = arguments.named_device();
  const bool has_device = arguments.targets.empty();
  // It keeps the context alive, as an application would, so that making one is not timed.
  const auto gpu = has_device && device.is_cuda() ? measure::GpuStream::open(device) : nullptr;

  Json rows = Json::array();
  if (!arguments.json) fmt::print("{:>12}{:>10}{:>8}  spec\n", "compile ms", "hit ms", "ratio");
  for (const Spec& spec : specs) {
    for (const Target target : targets) {
      const auto seconds = has_device ? time_handles(arguments.runtime, spec, device)
                                      : time_prewarms(arguments.runtime, spec, target);
      Json row{{"spec", to_string(spec)},
               {"target", target.name()},
               {"compile_seconds", measure::median(seconds[0])},
               {"hit_seconds", measure::median(seconds[1])},
               {"ratio", measure::median_ratio(seconds[0], seconds[1])}};
      if (has_device) row["repeat_seconds"] = time_repeats(arguments.runtime, spec, device);
      if (gpu && is_simulated(cuda::find_gpu(device).name)) row["warning"] = kSimulatedTimes;
      if (arguments.nvcc) {
        row["nvcc"] = against_nvcc(nvcc, spec, target, Settings(arguments.runtime).toolchain);
      }
      if (!arguments.json) print_row(row, !has_device);
      rows.push_back(row);
    }
  }
  if (arguments.json) print_json(rows);
  return 0;
}

}  // namespace blockjit::cli
