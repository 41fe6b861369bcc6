// Times our GEMMs and experts beside other libraries'. docs/benchmarks.md gives the method.
// record.py reads what this prints, and writes that page's tables from it.

#include <fmt/format.h>
#include <omp.h>

#include <CLI/CLI.hpp>
#include <map>

#include "codegen/target_table.hpp"
#include "codegen/text.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/cpu/host.hpp"
#include "tools/peers/experts_layer.hpp"
#include "tools/peers/layer.hpp"

namespace blockjit::peers {
namespace {

std::map<std::string, Format> formats() {
  return {{"fp8", fp8_block(128, 128)}, {"nvfp4", nvfp4}, {"mxfp4", mxfp4}, {"bf16", bf16}};
}

std::map<std::string, ExpertsSpec> expert_layers() {
  return {{"qwen3-30b", {.count = 128, .top_k = 8, .hidden = 2048, .inner = 768}},
          {"gpt-oss-20b", {.count = 32, .top_k = 4, .hidden = 2880, .inner = 2880}},
          {"deepseek-v3", {.count = 32, .top_k = 8, .hidden = 7168, .inner = 2048}}};
}

struct Options {
  std::vector<std::string> formats{"fp8", "nvfp4", "mxfp4", "bf16"};
  std::vector<std::array<std::int64_t, 2>> shapes{{1024, 2048},  {5120, 5120}, {17408, 5120},
                                                  {5120, 17408}, {2112, 7168}, {7168, 2048}};
  bool experts = false;
  std::vector<std::string> layers{"qwen3-30b", "gpt-oss-20b", "deepseek-v3"};
  /// For each peer that runs in Python, the interpreter that has it.
  std::map<std::string, std::string> pythons;
  std::vector<std::int64_t> batch_sizes{1, 4, 16, 64, 512};
  int threads = 2;
  measure::Rounds rounds{.least = 5, .most = 61, .seconds = 1};
};

std::string script(const char* name) { return fmt::format("{}/{}", BLOCKJIT_PEER_SCRIPTS, name); }

void compare_lookups(Runtime& runtime) {
  const GemmSpec spec{.n = 5120, .k = 5120, .a = bf16, .b = fp8_block(128, 128)};
  const auto times = measure::interleave(
      {[&] { static_cast<void>(runtime.compile(spec)); }, onednn_cache_hit(16, spec.n, spec.k)},
      {});
  fmt::print(
      "\nA repeated compile takes {:.0f} ns, and a hit in oneDNN's primitive cache {:.0f} ns: a "
      "ratio of {:.2f}.\n",
      1e9 * measure::median(times[0]), 1e9 * measure::median(times[1]),
      measure::median_ratio(times[0], times[1]));
}

/// The peers in Python that have a kernel for a format, each with the library that it is part of.
std::vector<std::pair<std::string, std::string>> python_peers(const Format& format, Target target) {
  const bool has_bf16 = has_feature(target, Feature::bf16_dot);
  if (!format.scaled()) return {{"PyTorch", "PyTorch"}};
  if (format.element() == e4m3 && has_bf16) return {{"vLLM", "vLLM"}};
  if (format.element() == e4m3) return {};
  if (has_bf16) return {{"OpenVINO f32", "OpenVINO"}, {"OpenVINO bf16", "OpenVINO"}};
  return {{"OpenVINO f32", "OpenVINO"}};
}

void compare_gemms(const Options& options, const Instructions& held, Runtime& runtime,
                   measure::Roofline& roofline) {
  for (const std::string& name : options.formats) {
    const Format format = formats().at(name);
    fmt::print("\n## {}\n", to_string(format));
    std::vector<Row> rows;
    for (const auto& [n, k] : options.shapes) {
      Layer layer(runtime, {.n = n, .k = k, .a = bf16, .b = format}, held, options.threads);
      for (const auto& [peer, library] : python_peers(format, held.target)) {
        if (!options.pythons.contains(library)) continue;
        layer.add(make_process_peer(peer,
                                    {options.pythons.at(library), script("gemm_peer.py"), peer,
                                     onednn_name(held), std::to_string(options.threads), name},
                                    layer.weights()));
      }
      for (const std::int64_t m : options.batch_sizes) {
        const Row row = layer.compare(m, roofline, options.rounds);
        if (rows.empty() || rows.back().peers.size() != row.peers.size()) print_header(row);
        print_row(rows.emplace_back(row));
      }
    }
    print_summary(rows);
  }
  compare_lookups(runtime);
}

void compare_experts(const Options& options, const Instructions& held, Runtime& runtime,
                     measure::Roofline& roofline) {
  for (const std::string& format : options.formats) {
    fmt::print("\n## Experts in {}\n", to_string(formats().at(format)));
    std::vector<ExpertsRow> rows;
    for (const std::string& name : options.layers) {
      fmt::print("\n### {}\n", name);
      std::fflush(stdout);
      ExpertsSpec spec = expert_layers().at(name);
      spec.a = spec.out = bf16;
      spec.b = formats().at(format);
      ExpertsLayer layer(runtime, spec, held, options.threads);
      for (const auto& [peer, python] : options.pythons) {
        add_process_experts(
            layer.peers(), peer,
            {python, script("experts_peer.py"), peer, std::string(runtime.target().name()),
             std::to_string(options.threads), format},
            layer.weights());
      }
      const std::size_t first = rows.size();
      for (const std::int64_t m : options.batch_sizes) {
        rows.push_back(layer.compare(m, roofline, options.rounds));
        if (rows.size() == first + 1) print_experts_header(rows.back());
        print_experts_row(rows.back());
      }
    }
    print_experts_summary(rows);
  }
}

void run(const Options& options) {
  omp_set_num_threads(options.threads);
  Runtime runtime({.cache_dir = "", .jit = true, .num_threads = options.threads});
  const Target target = runtime.target();
  // A target that is asked for is held to exactly.
  const Instructions held{.target = target,
                          .adds_vnni = !Settings(RuntimeOptions{}).cpu_target &&
                                       !has_feature(target, Feature::vnni) &&
                                       host_chip(target).has_vnni};
  measure::Roofline roofline(options.threads, target);
  fmt::print("{}, {} threads, all on {}{}. {}. {}.\n", host_name(), options.threads, target.name(),
             held.adds_vnni ? " with VNNI" : "", start_ggml(held), start_onednn(held));
  (options.experts ? compare_experts : compare_gemms)(options, held, runtime, roofline);
}

std::array<std::int64_t, 2> parse_shape(const std::string& text) {
  const auto sizes = split(text, ',');
  const std::array shape{parse_integer(sizes.front()).value_or(0),
                         parse_integer(sizes.back()).value_or(0)};
  if (sizes.size() != 2 || shape[0] < 1 || shape[1] < 1 || shape[0] % 8 != 0 ||
      shape[1] % 64 != 0) {
    throw CLI::ValidationError(
        "--shape", quote(text) + " is not N,K with multiples of 8 and of 64, as ggml needs");
  }
  return shape;
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app(
      "Times blockjit's GEMMs or experts beside other libraries', all on the instructions of "
      "BLOCKJIT_CPU_TARGET");
  std::vector<std::string> shapes;
  app.add_option("--format", options.formats, "Weights' formats F,F")
      ->delimiter(',')
      ->check(CLI::IsMember(formats()));
  CLI::Option* const experts =
      app.add_flag("--experts", options.experts, "Time layers of experts, instead of GEMMs");
  app.add_option("--shape", shapes, "Weights; may be repeated")
      ->type_name("N,K")
      ->excludes(experts);
  app.add_option("--layer", options.layers, "The models whose experts to time")
      ->delimiter(',')
      ->check(CLI::IsMember(expert_layers()))
      ->needs(experts);
  app.add_option(
         "--python", options.pythons,
         "Add a peer, with a Python that has it: vLLM, and PyTorch or OpenVINO for GEMMs, or "
         "KTransformers for experts")
      ->type_name("PEER PYTHON");
  app.add_option("--m", options.batch_sizes, "Batch sizes M,M")
      ->delimiter(',')
      ->check(CLI::Range(1, 16384));
  app.add_option("--threads", options.threads, "Threads")->check(CLI::Range(1, 1024));
  app.add_option("--seconds", options.rounds.seconds,
                 "Time for each row, once it has had 5 rounds, or 3 for experts");
  try {
    app.parse(argc, argv);
    if (options.experts && app.count("--format") == 0) std::erase(options.formats, "bf16");
    if (options.experts && std::ranges::count(options.formats, "bf16") != 0)
      throw CLI::ValidationError("--format", "experts are timed only in fp8, nvfp4 and mxfp4");
    if (options.experts) options.rounds.least = 3;  // A call may take seconds.
    if (!shapes.empty()) options.shapes.resize(shapes.size());
    std::ranges::transform(shapes, options.shapes.begin(), parse_shape);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  run(options);
  // record.py looks for this line, so that a shortened or failed run never replaces the figures.
  const std::array shortening{"--format", "--shape", "--layer", "--m", "--seconds"};
  if (std::ranges::none_of(shortening, [&](const char* name) { return app.count(name) != 0; }))
    fmt::print("\nThis was a full run.\n");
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
