#include "codegen/any_spec.hpp"
#include "runtime/cache/tuning_store.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/progress_line.hpp"
#include "tools/cli/shown.hpp"

namespace blockjit::cli {
namespace {

std::string text_of(const TuneResult& result) {
  const std::string start =
      fmt::format("{:>11}  {:<16}", range_text(result.m), result.planned_variant);
  if (result.noisy) return start + "too noisy to tell";
  if (result.challenger.empty()) return start + "none came near";
  return fmt::format("{}{:<16}{:>7.2f}{:>6.0f}%{}", start, result.challenger, result.speedup,
                     100 * result.noise, result.stored ? "  stored" : "");
}

/// A composite spec is tuned through the GEMMs that it runs, so each gets a table of its own.
std::vector<Spec> with_gemms_of_composites(const std::vector<Spec>& specs, Target target) {
  std::vector<Spec> all;
  for (const Spec& spec : specs) {
    const std::vector<Spec> parts = parts_of(spec, target);
    if (parts.empty()) all.push_back(spec);
    std::ranges::copy_if(parts, std::back_inserter(all), has_weights);
  }
  return all;
}

}  // namespace

int tune(const Arguments& arguments) {
  Runtime runtime(arguments.runtime);
  const Device device = arguments.named_device();
  const std::vector<Spec> specs =
      with_gemms_of_composites(arguments.device_specs(runtime), runtime.target(device));
  const Machine machine = Machine::of(device, Settings(arguments.runtime));
  arguments.print_table(device.is_cuda() ? machine.device
                                         : fmt::format("{}, {}, weights {}", machine.device,
                                                       counted(machine.threads, "thread"),
                                                       arguments.in_place ? "in place" : "packed"));
  if (is_simulated(machine.device)) arguments.print_table(kSimulatedTimes);

  Json rows = Json::array();
  int stored = 0;
  int noisy = 0;
  ProgressLine progress;
  for (const Spec& spec : specs) {
    arguments.print_table(to_string(spec));
    const auto show_progress = [&](std::int64_t m) {
      progress.show(fmt::format("tuning spec {} of {} from M={}, {:.0f} s",
                                &spec - specs.data() + 1, specs.size(), m, progress.seconds()),
                    false);
    };
    bool has_heading = false;
    const auto show = [&](const TuneResult& result) {
      progress.hide();
      for (const std::string& why : result.dropped)
        fmt::print(stderr, "blockjit: dropped: {}\n", why);
      if (!std::exchange(has_heading, true)) {
        arguments.print_table(fmt::format("{:>11}  {:<16}{:<16}{:>7}{:>7}", "M", "planned",
                                          "challenger", "speedup", "noise"));
      }
      arguments.print_table(text_of(result));
      stored += result.stored ? 1 : 0;
      noisy += result.noisy ? 1 : 0;
      rows.push_back({{"spec", to_string(spec)},
                      {"m", {result.m.min, result.m.max}},
                      {"target", runtime.target(device).name()},
                      {"planned_variant", result.planned_variant},
                      {"challenger", result.challenger.empty() ? Json() : Json(result.challenger)},
                      {"speedup", result.speedup},
                      {"noise", result.noise},
                      {"stored", result.stored},
                      {"noisy", result.noisy},
                      {"dropped", result.dropped}});
      if (result.m.max < m_of(spec).max) show_progress(result.m.max + 1);
    };
    show_progress(m_of(spec).min);
    runtime.tune(spec, {.device = device, .in_place = arguments.in_place, .progress = show});
    progress.hide();
    if (!has_heading) arguments.print_table("  it has one variant, or pins one");
  }
  const std::string ranges = counted(std::ssize(rows), "range");
  arguments.print_table(fmt::format("stored a winner for {} of {}, in {}", stored, ranges,
                                    runtime.cache_dir().string()));
  if (noisy != 0) {
    fmt::print(stderr,
               "blockjit: the machine was too noisy to tune {} of {}, so nothing changed there. "
               "Stop other work, give each thread a CPU, and tune again\n",
               noisy, ranges);
  }
  if (arguments.json) print_json(rows);
  return 0;
}

}  // namespace blockjit::cli
