#include "codegen/any_spec.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/measure/timing.hpp"
#include "tools/temporary_folder.hpp"

namespace blockjit::cli {
namespace {

/// Starts a runtime, gets the handle, and releases both.
void start(RuntimeOptions options, const std::filesystem::path& cache, const Spec& spec,
           Device device) {
  options.cache_dir = cache;
  options.cache_path.emplace();
  options.jit = true;
  Runtime runtime(options);
  std::visit([&](const auto& fields) { static_cast<void>(runtime.compile(fields, device)); },
             fields_of(spec));
}

}  // namespace

// The compile writes no entry, so that a slow disk cannot flatter the ratio.
int bench_startup(const Arguments& arguments) {
  const std::vector<Spec> specs = arguments.all_specs();
  const Device device = Device::parse(arguments.device);
  const Target target = Runtime(arguments.runtime).target(device);
  const TemporaryFolder cache;
  Json rows = Json::array();
  if (!arguments.json) fmt::print("{:>12}{:>10}{:>8}  spec\n", "compile ms", "hit ms", "ratio");
  for (const Spec& spec : specs) {
    const auto seconds =
        measure::interleave({[&] { start(arguments.runtime, "", spec, device); },
                             [&] { start(arguments.runtime, cache.path(), spec, device); }},
                            {});
    const double compile = measure::median(seconds[0]);
    const double hit = measure::median(seconds[1]);
    const double ratio = measure::median_ratio(seconds[0], seconds[1]);
    rows.push_back({{"spec", to_string(spec)},
                    {"target", target.name()},
                    {"compile_seconds", compile},
                    {"hit_seconds", hit},
                    {"ratio", ratio}});
    if (arguments.json) continue;
    fmt::print("{:>12.2f}{:>10.3f}{:>8.0f}  {}\n", 1e3 * compile, 1e3 * hit, ratio,
               to_string(spec));
  }
  if (arguments.json) print_json(rows);
  return 0;
}

}  // namespace blockjit::cli
