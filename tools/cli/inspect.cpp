#include <blockjit/error.hpp>

#include "codegen/any_spec.hpp"
#include "codegen/plan.hpp"
#include "codegen/target_table.hpp"
#include "codegen/template/instance.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/cache/entry.hpp"
#include "runtime/cache/tuning_store.hpp"
#include "runtime/chip.hpp"
#include "runtime/runtime_state.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/disassemble.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/shown.hpp"

namespace blockjit::cli {
namespace {

/// A plan and its source can be shown without NVRTC or Clang.
std::optional<Binary> binary_of(const Spec& spec, Target target, const Variant& variant,
                                const Arguments& arguments) {
  const bool is_needed = (!is_cuda(target) && !variant.instance) || arguments.assembly;
  if (!is_needed && arguments.source) return std::nullopt;
  try {
    return variant.backend->generate(spec, target, variant.name,
                                     Settings(arguments.runtime).toolchain);
  } catch (const Error& error) {
    if (is_needed || error.code() != ErrorCode::unsupported) throw;
    return std::nullopt;
  }
}

/// As the template declares them.
std::string tasks_of(const user::Instance& instance) {
  const user::Declarations& declared = instance.declared();
  std::string all;
  for (const user::Expression& extent : instance.source.is_cuda() ? declared.grid : declared.tasks)
    all += (all.empty() ? "" : " by ") + extent.text();
  return all.empty() ? "as many as the call says" : all;
}

Json describe(const Variant& variant, const Route& route, std::size_t index, std::int64_t rows) {
  const Stage& stage = route.stages[index];
  const std::optional<TileGrid>& grid = variant.tiles;
  Json all{{"name", stage.symbol},
           {"tasks", grid ? grid->tasks(index, rows, grid->shares(rows)) : stage.tasks(rows)}};
  if (variant.instance) all["tasks"] = tasks_of(*variant.instance);
  if (stage.threads > 0)
    all.update({{"threads", stage.threads}, {"shared_bytes", stage.shared_bytes}});
  return all;
}

/// A variant may serve several ranges of M. Only the first shows its code.
Json describe(const Spec& spec, Target target, const Variant& variant, const MRange& m,
              const Arguments& arguments, bool shows_code = true) {
  const std::optional<Binary> binary =
      shows_code ? binary_of(spec, target, variant, arguments) : std::nullopt;
  constexpr std::int64_t kTypicalRows = 4096;
  const std::int64_t rows = std::min({m.max, variant.rows_per_pass, std::max(m.min, kTypicalRows)});
  Json bucket{{"m", range_text(m)},
              {"variant", variant.name},
              {"back_end", variant.backend->name},
              {"description", variant.description},
              {"key", cache_key(config_text(spec, target, variant))}};
  if (binary) bucket["code_bytes"] = binary->code.size();
  bucket["scratch_bytes"] = variant.scratch_bytes(rows);
  bucket["pass_rows"] = rows;
  for (const Route& route : variant.routes) {
    for (std::size_t index = 0; index < route.stages.size(); ++index)
      bucket["stages"][route.label()].push_back(describe(variant, route, index, rows));
  }
  if (const std::optional<TileGrid>& grid = variant.tiles) {
    const TileShares shares = grid->shares(rows);
    bucket["tiles"] = {{"whole", shares.whole_tiles},
                       {"split", shares.split_tiles},
                       {"parts", shares.parts},
                       {"sms", grid->sms},
                       {"busy_percent", grid->busy_percent(rows, shares)}};
  }
  if (!shows_code) return bucket;
  const auto source = variant.backend->source;
  if (arguments.source && source != nullptr) bucket["source"] = source(spec, target, variant.name);
  // Code that has no source is shown as it is.
  if (binary && (arguments.assembly || (arguments.source && source == nullptr))) {
    bucket["asm"] = disassemble(*binary, target);
  }
  return bucket;
}

/// The stored winners of every machine. A later one overrides an earlier one.
Json tuned(const Spec& spec, Target target, Runtime& runtime) {
  const Runtime::State& state = Runtime::State::of(runtime);
  Plan plan = make_plan(spec, target, kFullestChip);
  Json all = Json::array();
  for (const Winner& winner : read_winners(state.binaries.folders(), spec, target, state.log)) {
    const std::optional<Bucket> bucket = bucket_of(winner, plan, spec, target, kFullestChip);
    if (!bucket) continue;
    all.push_back({{"m", range_text(bucket->m)},
                   {"weights", name_of(winner.placement)},
                   {"variant", winner.variant},
                   {"speedup", winner.speedup},
                   {"device", winner.machine.device},
                   {"threads", winner.machine.threads}});
  }
  return all;
}

void print_tuned(std::FILE* stream, const Json& winner) {
  const Json& weights = winner["weights"];
  fmt::print(
      stream, "\ntuned: M = {}{} runs {}, {:.2f} times as fast, on {}{}", text(winner["m"]),
      weights == "any"      ? ""
      : weights == "packed" ? " with packed weights"
                            : " with weights in place",
      text(winner["variant"]), winner["speedup"].get<double>(), printable(text(winner["device"])),
      winner["threads"] == 0 ? "" : fmt::format(" with {}", counted(winner["threads"], "thread")));
}

Json describe(const Spec& spec, Target target, Runtime& runtime, const Arguments& arguments) {
  Chip chip = variant_of(spec).empty() ? host_chip(target) : kFullestChip;
  if (const Device device = arguments.named_device();
      device.is_cuda() && runtime.target(device) == target)
    chip = chip_of(device, target);
  const Plan plan = make_plan(spec, target, chip);
  Json all{{"spec", to_string(spec)},
           {"target", target.name()},
           {"variants", variant_names(spec, target, chip)},
           {"tuned", tuned(spec, target, runtime)},
           {"buckets", Json::array()}};
  std::set<std::size_t> seen;
  for (const Bucket& bucket : plan.buckets) {
    const bool shows_code = seen.insert(bucket.variant).second || !is_cuda(target);
    Json shown =
        describe(spec, target, plan.variants[bucket.variant], bucket.m, arguments, shows_code);
    if (!bucket.reason.empty()) shown["reason"] = bucket.reason;
    all["buckets"].push_back(std::move(shown));
  }
  if (plan.unaligned) {
    all["unaligned"] =
        describe(spec, target, plan.variants[*plan.unaligned], m_of(spec), arguments);
  }
  for (const Spec& part : plan.parts)
    all["parts"].push_back(describe(part, target, runtime, arguments));
  return all;
}

void print_bucket(std::FILE* stream, const Json& bucket, const char* views) {
  fmt::print(
      stream,
      "\n\nM = {}{}: {}, from the {} back end\n  {}{}\n  key {}{}\n"
      "  a pass of {} takes {} of scratch, and these stages (tasks):",
      text(bucket["m"]), views, text(bucket["variant"]), text(bucket["back_end"]),
      text(bucket["description"]),
      bucket.contains("reason") ? "\n  chosen because " + text(bucket["reason"]) : "",
      text(bucket["key"]),
      bucket.contains("code_bytes") ? ", " + text(bucket["code_bytes"]) + " bytes of code" : "",
      counted(bucket["pass_rows"], "row"), counted(bucket["scratch_bytes"], "byte"));
  for (const auto& [route, stages] : bucket["stages"].items()) {
    fmt::print(stream, "\n    {:<9}", route);
    for (const Json& stage : stages) {
      fmt::print(stream, " {} ({}", text(stage["name"]), text(stage["tasks"]));
      if (stage.contains("threads")) {
        fmt::print(stream, " of {}, {} of dynamic shared memory",
                   counted(stage["threads"], "thread"), counted(stage["shared_bytes"], "byte"));
      }
      fmt::print(stream, ")");
    }
  }
  if (bucket.contains("tiles")) {
    const Json& tiles = bucket["tiles"];
    fmt::print(stream, "\n  tiles: {} whole", text(tiles["whole"]));
    if (tiles["split"] != 0)
      fmt::print(stream, " and {} in {} of K", text(tiles["split"]),
                 counted(tiles["parts"], "part"));
    fmt::print(stream, ", which keeps {}% of {} busy", text(tiles["busy_percent"]),
               counted(tiles["sms"], "SM"));
  }
  // With --source, the plan is on stderr, and print_listings prints all of the code.
  if (stream == stdout && bucket.contains("asm")) fmt::print("\n\n{}", text(bucket["asm"]));
}

void print_plan(std::FILE* stream, const Json& plan) {
  fmt::print(stream, "{}\ntarget {}, variants:", text(plan["spec"]), text(plan["target"]));
  for (const Json& name : plan["variants"]) fmt::print(stream, " {}", text(name));
  for (const Json& winner : plan["tuned"]) print_tuned(stream, winner);
  for (const Json& bucket : plan["buckets"]) print_bucket(stream, bucket, "");
  if (plan.contains("unaligned")) print_bucket(stream, plan["unaligned"], ", unaligned views");
  fmt::print(stream, "\n");
  for (const Json& part : plan.value("parts", Json::array())) {
    fmt::print(stream, "\nIt runs the kernels of: ");
    print_plan(stream, part);
  }
}

/// The source or the disassembly of one variant.
struct Listing {
  std::string id;       ///< The same wherever a variant serves several ranges of M, or specs.
  std::string heading;  ///< A comment in the code's own language.
  std::string code;
};

/// What starts a comment in a bucket's "source" or "asm".
const char* comment_mark(std::string_view field, const Json& bucket, Target target) {
  if (field == "source") return bucket["back_end"] == "llvm" ? ";" : "//";
  return target_info(target).architecture == Architecture::x86_64 ? "#" : "//";
}

void add_listings(const Json& plan, std::vector<Listing>& listings) {
  const Target target(text(plan["target"]));
  Json buckets = plan["buckets"];
  if (plan.contains("unaligned")) buckets.push_back(plan["unaligned"]);
  for (const Json& bucket : buckets) {
    for (const char* field : {"source", "asm"}) {
      const std::string id = text(bucket["key"]) + field;
      if (!bucket.contains(field) || std::ranges::count(listings, id, &Listing::id) != 0) continue;
      const std::string heading =
          fmt::format("{} ==== variant {} of '{}' for {}", comment_mark(field, bucket, target),
                      text(bucket["variant"]), text(plan["spec"]), target.name());
      listings.push_back({.id = id, .heading = printable(heading), .code = text(bucket[field])});
    }
  }
  for (const Json& part : plan.value("parts", Json::array())) add_listings(part, listings);
}

/// A lone listing has no heading, so that its line numbers are those that a profiler reports.
void print_listings(const Json& plans) {
  std::vector<Listing> listings;
  for (const Json& plan : plans) add_listings(plan, listings);
  for (const Listing& listing : listings) {
    if (listings.size() > 1) fmt::print("{}\n", listing.heading);
    fmt::print("{}{}", listing.code, listing.code.ends_with('\n') ? "" : "\n");
  }
}

}  // namespace

int inspect(const Arguments& arguments) {
  const std::vector<Spec> specs = arguments.all_specs();
  Runtime runtime(arguments.runtime);
  const std::vector<Target> targets = arguments.all_targets(runtime);
  const DeviceFilter filter(specs);
  Json plans = Json::array();
  for (const Spec& spec : specs) {
    for (const Target target : targets) {
      if (spec.op() == Op::user_template && filter.skips(spec, is_cuda(target))) continue;
      plans.push_back(describe(spec, target, runtime, arguments));
    }
  }
  if (arguments.json) {
    print_json(plans);
    return 0;
  }
  for (const Json& plan : plans) print_plan(arguments.source ? stderr : stdout, plan);
  if (arguments.source) print_listings(plans);
  return 0;
}

}  // namespace blockjit::cli
