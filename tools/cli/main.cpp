#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include <blockjit/error.hpp>

#include "codegen/text.hpp"
#include "runtime/base/settings.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/help.hpp"

namespace blockjit::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", BLOCKJIT_VERSION_STRING);
    app_.footer(help::kProgram);

    add_cache(
        add("info", "Show the devices, targets, compilers and cache folders", help::kInfo, info));

    CLI::App& timing =
        add("bench", "Check kernels against the reference, then time them", help::kBench, bench);
    add_specs(timing);
    add_cache(timing);
    timing.add_flag("--variants", arguments_.variants,
                    "Time every variant, not just the chosen one");
    add_timing(timing);
    CLI::Option* startup = timing.add_flag("--startup", arguments_.startup,
                                           "Time a compile against a disk hit, not calls");
    add_targets(timing)->needs(startup);
    timing.add_flag("--nvcc", arguments_.nvcc, "Also time nvcc on each variant's source")
        ->needs(startup);
    timing.add_option("--plot", arguments_.plot, "Plot speed against M, the batch size")
        ->type_name("FILE.svg")
        ->excludes(startup);

    CLI::App& tuning = add("tune", "Time the variants, and store those that beat the planner's",
                           help::kTune, tune);
    add_specs(tuning);
    add_cache(tuning);
    add_timing(tuning);

    CLI::App& trial = add("check", "Run every kernel family, or these specs, against the reference",
                          help::kCheck, check);
    add_specs(trial);
    add_cache(trial);

    CLI::App& plan =
        add("inspect", "Show the plan for a spec, and its code", help::kInspect, inspect);
    add_specs(plan);
    add_targets(plan);
    add_cache(plan);
    plan.add_flag("--source", arguments_.source,
                  "Print the C++ or LLVM IR; a kernel that has none is disassembled");
    plan.add_flag("--asm", arguments_.assembly, "Show the disassembly");

    CLI::App& warm =
        add("prewarm", "Compile into the cache, with no device", help::kPrewarm, prewarm);
    add_specs(warm);
    add_targets(warm);
    add_cache(warm);
    add_count(warm, "--jobs", arguments_.jobs, "Variants to compile at once");
    warm.add_flag("--print-manifest", arguments_.print_manifest,
                  "Print the specs, and compile nothing");

    add_upkeep(*app_.add_subcommand("cache", "List, verify, prune or clear the cache"));

    add_conversion(add("convert", "Dequantize or quantize a checkpoint", help::kConvert, convert));
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadUsage;
    }
    return command_(arguments_);
  }

 private:
  using Command = int (*)(const Arguments&);

  CLI::App& add(const char* name, const char* summary, const char* examples, Command command) {
    return add_to(app_, name, summary, examples, command);
  }

  CLI::App& add_to(CLI::App& parent, const char* name, const char* summary, const char* examples,
                   Command command) {
    CLI::App& sub = *parent.add_subcommand(name, summary);
    sub.footer(examples);
    sub.callback([this, command] { command_ = command; });
    sub.add_flag("--json", arguments_.json, "Print JSON");
    return sub;
  }

  void add_specs(CLI::App& sub) {
    sub.footer(sub.get_footer() + help::kSpecs);
    sub.add_option("specs", arguments_.specs, "The kernels, each in quotes; see below");
    sub.add_option("--manifest", arguments_.manifests, "A file with one spec a line")
        ->type_name("FILE")
        ->allow_extra_args(false);
    sub.add_option("--device", arguments_.device, "cpu or cuda[:N]");

    ModelOptions& model = arguments_.model;
    model.unquantized = true;
    CLI::Option* models =
        sub.add_option("--model", arguments_.models, "A checkpoint, or its config.json")
            ->type_name("DIR")
            ->allow_extra_args(false);
    sub.add_option("--tp", model.tp, "The model's ranks of tensor parallelism")
        ->check(CLI::Range(1, 1024))
        ->needs(models);
    const auto add_format = [&](const char* name, const char* help, std::optional<Format>& format,
                                const std::map<std::string, Format>& short_names) {
      const auto set = [&format, short_names](const std::string& text) {
        const auto found = short_names.find(lower_case(text));
        format = found != short_names.end() ? found->second : Format::parse(text);
      };
      sub.add_option_function<std::string>(name, set, help)->type_name("FORMAT")->needs(models);
    };
    add_format("--a", "The model's activations, such as int8; by default, both plain and quantized",
               model.a, {{"fp8", fp8_block(1, 128)}, {"int8", int8_block}});
    add_format("--b", "The model's weights, if it is quantized as it loads", model.b,
               {{"fp8", fp8_block(128, 128)}});
    const auto set_out = [&model](const std::string& text) {
      model.out = Format::parse(text).element();
    };
    sub.add_option_function<std::string>("--out", set_out,
                                         "The model's outputs; by default, its dtype")
        ->check(CLI::IsMember({"bf16", "f16", "f32"}, CLI::ignore_case))
        ->needs(models);
  }

  void add_timing(CLI::App& sub) {
    sub.add_flag("--in-place", arguments_.in_place, "Read the weights as stored, not packed");
    add_count(sub, "--threads", arguments_.runtime.num_threads, "Threads for each call");
  }

  void add_upkeep(CLI::App& cache) {
    cache.require_subcommand(1)->footer(help::kCache);
    add_cache(cache);
    add_cache(add_to(cache, "list", "List the entries, the least recently used first",
                     help::kCacheList, cache_list));
    add_cache(add_to(cache, "verify", "Check every entry, and exit with 1 if one is damaged",
                     help::kCacheVerify, cache_verify));
    CLI::App& prune =
        add_to(cache, "prune", "Remove damaged and stale entries, and those over the cap",
               help::kCachePrune, cache_prune);
    add_cache(prune);
    const auto set_size = [this](const std::string& text) {
      arguments_.max_size = parse_size(text);
    };
    prune
        .add_option_function<std::string>("--max-size", set_size,
                                          "What may remain, such as 2G or 0; by default, any cap")
        ->type_name("SIZE");
    add_cache(add_to(cache, "clear", "Remove every entry, and no other file", help::kCacheClear,
                     cache_clear));
  }

  void add_conversion(CLI::App& sub) {
    ConvertOptions& options = arguments_.conversion;
    sub.add_option("SRC", arguments_.source_path, "A folder, or one .safetensors file")->required();
    sub.add_option("DST", arguments_.destination, "A new or empty folder, or one to resume")
        ->required();
    const auto set_target = [&options](const std::string& name) {
      const std::string usual = name.starts_with("fp") ? "f" + name.substr(2) : name;
      options.to = name == "fp8" ? fp8_block(128, 128) : Format::parse(usual);
    };
    sub.add_option_function<std::string>("--to", set_target, "The weights' new format")
        ->required()
        ->transform(CLI::IsMember({"bf16", "f16", "f32", "fp8", "nvfp4", "mxfp4", "fp16", "fp32"},
                                  CLI::ignore_case));
    sub.add_option("--block-size", options.source.block_size,
                   "The side of FP8's blocks, where no config gives it; 128 by default");
    sub.add_flag("--allow-unscaled", options.source.allow_unscaled,
                 "Take 1.0 for an FP8 tensor that has no scale");
    sub.add_option("--skip", options.skip, "More layers to leave unquantized; may be repeated")
        ->type_name("GLOB")
        ->allow_extra_args(false);
    sub.add_flag("--dry-run", options.dry_run, "List the plan and its size, and write nothing");
    add_count(sub, "--threads", options.threads, "Threads, of which 8 at most work");
    add_cache(sub);
  }

  CLI::Option* add_targets(CLI::App& sub) {
    return sub.add_option("--target", arguments_.targets, "Targets, in place of the device's")
        ->type_name("T,T")
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  void add_cache(CLI::App& sub) {
    const auto set = [this](const std::string& folder) { arguments_.runtime.cache_dir = folder; };
    sub.add_option_function<std::string>("--cache-dir", set, "The writable cache")
        ->type_name("DIR");
  }

  static void add_count(CLI::App& sub, const char* name, std::optional<int>& count,
                        const char* help) {
    sub.add_option_function<int>(
           name, [&count](int value) { count = value; }, help)
        ->check(CLI::Range(1, 1024));
  }

  CLI::App app_{"FP8 and FP4 kernels, generated just in time", "blockjit"};
  Arguments arguments_;
  Command command_ = nullptr;
};

int report(const char* message, int status) {
  std::fprintf(stderr, "blockjit: %s\n", message);
  return status;
}

}  // namespace
}  // namespace blockjit::cli

int main(int argc, char** argv) {
  using blockjit::ErrorCode;
  namespace cli = blockjit::cli;
  try {
    const int status = cli::CommandLine().run(argc, argv);
    return std::fflush(stdout) == 0 ? status
                                    : cli::report("cannot write the output", cli::kFailure);
  } catch (const blockjit::Error& error) {
    const bool usage =
        error.code() == ErrorCode::invalid_spec || error.code() == ErrorCode::invalid_argument;
    return cli::report(error.what(), usage ? cli::kBadUsage : cli::kFailure);
  } catch (const std::exception& error) {
    return cli::report(error.what(), cli::kFailure);
  }
}
