#include <map>

#include <blockjit/error.hpp>

#include "codegen/any_spec.hpp"
#include "runtime/cache/tuning_store.hpp"
#include "runtime/measure/trial.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/plot.hpp"
#include "tools/cli/progress_line.hpp"
#include "tools/cli/shown.hpp"
#include "tools/cublaslt/peer_loop.hpp"

namespace blockjit::cli {
namespace {

using measure::PeerLoop;
using measure::Trial;

std::string text_of(const Measurement& row, const Json& peers) {
  const char* mark = row.planned ? "planned" : "";
  if (row.chosen) mark = row.planned ? "chosen" : "tuned";
  std::string line =
      fmt::format("{:>6}  {:<15}{:>11.4f}{:>7.0f}%{:>10.1f}{:>8.1f}{:>9.0f}%{:>10.1e}  {:<7}",
                  row.m, row.variant, 1e3 * row.seconds, 100 * row.spread, row.gflops, row.gbps,
                  100 * row.roofline, row.error, mark);
  if (row.noisy) line += "  noisy";
  for (const auto& [name, peer] : peers.items()) {
    line += fmt::format("  {} {:.4f} ms, speedup {:.2f}", name, 1e3 * peer["seconds"].get<double>(),
                        peer["speedup"].get<double>());
  }
  return line.erase(line.find_last_not_of(' ') + 1);
}

class Bench {
 public:
  explicit Bench(const Arguments& arguments)
      : arguments_(arguments),
        device_(arguments.named_device()),
        runtime_(arguments.runtime),
        machine_(Machine::of(device_, Settings(arguments.runtime))) {}

  int run() {
    const std::vector<Spec> specs = arguments_.device_specs(runtime_);
    if (arguments_.plot) check_plot_path(*arguments_.plot);
    int status = 0;
    for (const Spec& spec : specs) {
      // One spec that fails does not lose the others' rows.
      try {
        run(spec, specs.size());
      } catch (const std::exception& error) {
        progress_.hide();
        fmt::print(stderr, "blockjit: {}\n", error.what());
        status = kFailure;
      }
    }
    warn_of_noise();
    if (arguments_.json) print_json(rows_);
    std::erase_if(panels_, [](const Panel& panel) { return panel.rows.empty(); });
    if (arguments_.plot && !panels_.empty()) write_plot(*arguments_.plot, panels_);
    return status;
  }

 private:
  void warn_of_noise() const {
    const auto noisy =
        std::ranges::count_if(rows_, [](const Json& row) { return row["noisy"] == true; });
    if (noisy == 0) return;
    fmt::print(stderr,
               "blockjit: the machine was too noisy to trust {} of {}. Stop other work, give "
               "each thread a CPU, and run it again\n",
               noisy, counted(std::ssize(rows_), "row"));
  }

  void run(const Spec& spec, std::size_t spec_count) {
    Panel& panel = panels_.emplace_back(Panel{.title = to_string(spec),
                                              .setting = setting_of(spec),
                                              .is_pinned = !variant_of(spec).empty()});
    arguments_.print_table(fmt::format("{}\n{}\n{:>6}  {:<15}{:>11}{:>8}{:>10}{:>8}{:>10}{:>10}",
                                       panel.title, panel.setting, "M", "variant", "ms", "spread",
                                       "GFLOP/s", "GB/s", "roofline", "error"));
    Trial trial(runtime_, spec, device_, arguments_.in_place);
    std::map<std::string, PeerLoop> peers;
    for (const measure::PeerKind& kind : measure::kPeerKinds) {
      if (!device_.is_cuda() || !PeerLoop::serves(spec)) break;
      try_peer(kind.name,
               [&] { peers.try_emplace(kind.name, runtime_, *trial.gpu(), spec, kind); });
    }
    for (const std::int64_t m : measure::sample_m(m_of(spec))) {
      std::vector<measure::Entrant> entered;
      for (auto& peer : peers) {
        try_peer(peer.first, [&] { entered.push_back(peer.second.enter(m)); });
      }
      progress_.show(fmt::format("timing spec {} of {} at M={}, {:.0f} s", panels_.size(),
                                 spec_count, m, progress_.seconds()),
                     false);
      const Trial::Heat heat = trial.measure(m, arguments_.variants, entered);
      progress_.hide();
      for (std::size_t i = 0; i < heat.rows.size(); ++i) {
        const Json against = peers_of(heat, i, entered);
        arguments_.print_table(text_of(heat.rows[i], against));
        rows_.push_back(json_of(spec, heat.rows[i], heat.comparison, against));
        panel.rows.push_back(heat.rows[i]);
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

  static Json peers_of(const Trial::Heat& heat, std::size_t row,
                       const std::vector<measure::Entrant>& peers) {
    Json all = Json::object();
    std::size_t index = heat.rows.size();
    for (const measure::Entrant& peer : peers) {
      const measure::Series& seconds = heat.comparison.seconds[index++];
      all[peer.variant] = {
          {"seconds", measure::median(seconds)},
          {"speedup", measure::median_ratio(seconds, heat.comparison.seconds[row])},
          {"error", peer.error}};
    }
    return all;
  }

  [[nodiscard]] bool is_packed(const Spec& spec) const {
    return !arguments_.in_place && measure::can_be_packed(spec, device_.is_cuda());
  }

  [[nodiscard]] std::string setting_of(const Spec& spec) const {
    const std::string start =
        fmt::format("{}, {}", machine_.device, runtime_.target(device_).name());
    if (device_.is_cuda()) {
      return fmt::format("{}, {}{}", start, is_packed(spec) ? "weights packed, " : "",
                         is_simulated(machine_.device) ? kSimulatedTimes : "against a device copy");
    }
    const char* weights = arguments_.in_place ? "weights in place" : "weights packed";
    return fmt::format("{}, {}, {}", start, counted(machine_.threads, "thread"),
                       has_weights(spec) ? weights : "against memcpy");
  }

  [[nodiscard]] Json json_of(const Spec& spec, const Measurement& row,
                             const measure::Comparison& comparison, const Json& peers) const {
    Json all{{"spec", to_string(spec)},
             {"m", row.m},
             {"target", runtime_.target(device_).name()},
             {"variant", row.variant},
             {"chosen", row.chosen},
             {"planned", row.planned},
             {"seconds", row.seconds},
             {"spread", row.spread},
             {"gflops", row.gflops},
             {"gbps", row.gbps},
             {"roofline", row.roofline},
             {"error", row.error},
             {"noisy", row.noisy},
             {"device", to_string(device_)}};
    if (has_weights(spec)) all["packed"] = is_packed(spec);
    if (!device_.is_cuda()) {
      all["threads"] = machine_.threads;
      return all;
    }
    all.update({{"gpu", machine_.device},
                {"copy_gbps", measure::median(comparison.bytes_per_second) / 1e9},
                {"peers", peers}});
    if (is_simulated(machine_.device)) all["warning"] = kSimulatedTimes;
    return all;
  }

  const Arguments& arguments_;
  Device device_;
  Runtime runtime_;
  Machine machine_;
  std::set<std::string> warnings_;
  std::vector<Panel> panels_;
  ProgressLine progress_;
  Json rows_ = Json::array();
};

}  // namespace

int bench(const Arguments& arguments) {
  return arguments.startup ? bench_startup(arguments) : Bench(arguments).run();
}

}  // namespace blockjit::cli
