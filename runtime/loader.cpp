#include "runtime/loader.hpp"

#include <future>

#include "codegen/fail.hpp"
#include "runtime/chip.hpp"
#include "runtime/cpu/cpu_variant.hpp"
#include "runtime/cpu/perf_map.hpp"
#include "runtime/cuda/gpu.hpp"
#include "runtime/kernel_table.hpp"
#include "runtime/manifest.hpp"

namespace blockjit {

namespace {

/// Few, since an expired pointer still holds its object's own bytes, and there are many shelves.
constexpr std::size_t kLeastSwept = 4;

}  // namespace

Kernel::State Loader::load_part(const Spec& spec, const Spec& whole, Device device, Target target) {
  Plan plan = make_plan(spec, target, chip_of(device, target));
  std::vector<Kernel::State> parts;
  for (const Spec& part : plan.parts) {
    const Unrecorded unrecorded;
    parts.push_back(load_part(part, whole, device, target));
  }
  record(spec);
  const std::vector<Bucket> planned = plan.buckets;
  // It holds only buckets, which name the variants of `plan`.
  Plan in_place{.variants = {}, .buckets = plan.buckets, .unaligned = {}};
  const std::vector<Loaded> winners = adopt_winners(spec, device, target, plan, in_place);
  std::set<std::size_t> used = plan.used_variants();
  used.merge(in_place.used_variants());
  // NVRTC takes long enough to be worth a thread for each variant.
  const auto policy =
      device.is_cuda() ? std::launch::async | std::launch::deferred : std::launch::deferred;
  std::map<std::size_t, std::shared_future<Loaded>> loading;
  for (const std::size_t index : used) {
    loading[index] = std::async(
        policy, [&, index] { return load(spec, whole, device, target, plan.variants[index]); });
  }

  const auto choices_of = [&](const std::vector<Bucket>& buckets) {
    std::vector<Kernel::State::Choice> choices;
    choices.reserve(buckets.size());
    for (const Bucket& bucket : buckets) {
      const auto usual = std::ranges::find_if(
          planned, [&](const Bucket& one) { return bucket.m.min <= one.m.max; });
      choices.push_back({.m = bucket.m,
                         .code = loading.at(bucket.variant).get(),
                         .is_tuned = bucket.variant != usual->variant});
    }
    return choices;
  };
  Kernel::State kernel{.spec = fields_of(spec),
                       .device = device,
                       .target = target,
                       .choices = choices_of(plan.buckets),
                       .in_place_choices = choices_of(in_place.buckets),
                       .unaligned = nullptr,
                       .num_threads = settings_.num_threads,
                       .parts = std::move(parts)};
  if (plan.unaligned) kernel.unaligned = loading.at(*plan.unaligned).get();
  return kernel;
}

void Loader::record(const Spec& spec) {
  if (settings_.record.empty() || Unrecorded::living > 0) return;
  try {
    append_to_manifest(settings_.record, {{.spec = spec}});
  } catch (const Error& error) {
    if (warned_of_record_.test_and_set()) return;
    log_.write(LogLevel::warn, fmt::format("BLOCKJIT_RECORD: {}", error.what()));
  }
}

std::vector<Loader::Loaded> Loader::adopt_winners(const Spec& spec, Device device, Target target,
                                                  Plan& plan, Plan& in_place) {
  const std::vector<Winner> winners = read_winners(binaries_.folders(), spec, target, log_);
  if (winners.empty()) return {};
  const Machine machine = Machine::of(device, settings_);
  std::vector<Loaded> adopted;
  for (const Winner& winner : winners) {
    if (winner.machine != machine) continue;
    const auto bucket = bucket_of(winner, plan, spec, target, chip_of(device, target));
    if (!bucket) continue;
    try {
      adopted.push_back(load(spec, spec, device, target, plan.variants[bucket->variant]));
      if (winner.serves(Placement::packed)) plan.assign(*bucket);
      if (winner.serves(Placement::in_place)) in_place.assign(*bucket);
    } catch (const Error& error) {
      log_.write(LogLevel::info,
                 fmt::format("a tuned winner gives way to the default: {}", error.what()));
    }
  }
  return adopted;
}

Loader::Loaded Loader::load(const Spec& spec, const Spec& whole, Device device, Target target,
                            const Variant& variant) {
  const std::string config = config_text(spec, target, variant);
  // The cards of one target share a shelf, so that the second finds what the first compiled.
  Shelf& shelf = shelves_[std::hash<std::string>{}(config) % shelves_.size()];
  const std::string key = fmt::format("{} as {} on {}", config, variant.name, to_string(device));
  const std::scoped_lock lock(shelf.mutex);
  Loaded code = shelf.loaded[key].lock();
  if (code) return code;
  const auto gpu = device.is_cuda() ? std::optional(cuda::find_gpu(device)) : std::nullopt;
  Toolchain toolchain = settings_.toolchain;
  toolchain.driver = gpu ? gpu->driver : 0;
  binaries_.get(spec, whole, target, variant, toolchain, [&](const Binary& binary) {
    if (gpu) {
      code = shelf.modules.emplace_back(cuda::load(*gpu, variant, binary));
    } else {
      const auto mapped = std::make_shared<CpuVariant>(variant, binary);
      if (settings_.perf_map) add_to_perf_map(binary, mapped->base(), config, log_);
      code = mapped;
    }
  });
  shelf.loaded[key] = code;
  sweep(shelf.loaded, shelf.next_sweep, kLeastSwept);
  return code;
}

}  // namespace blockjit
