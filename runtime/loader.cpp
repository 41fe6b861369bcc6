#include "runtime/loader.hpp"

#include <future>

#include "runtime/cpu/cpu_variant.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/cpu/perf_map.hpp"
#include "runtime/cuda/gpu.hpp"
#include "runtime/kernel_table.hpp"

namespace blockjit {

Kernel::State Loader::load(const Spec& spec, Device device, Target target) {
  const Plan plan = make_plan(spec, target, host_vendor());
  // NVRTC takes long enough to be worth a thread for each variant.
  const auto policy =
      device.is_cuda() ? std::launch::async | std::launch::deferred : std::launch::deferred;
  std::map<std::size_t, std::shared_future<Loaded>> loading;
  for (const std::size_t index : plan.used_variants()) {
    loading[index] =
        std::async(policy, [&, index] { return load(spec, device, target, plan.variants[index]); });
  }

  Kernel::State kernel{.spec = fields_of(spec),
                       .device = device,
                       .target = target,
                       .choices = {},
                       .unaligned = nullptr,
                       .num_threads = settings_.num_threads};
  for (const Bucket& bucket : plan.buckets) {
    kernel.choices.push_back({.m = bucket.m, .code = loading.at(bucket.variant).get()});
  }
  if (plan.unaligned) kernel.unaligned = loading.at(*plan.unaligned).get();
  return kernel;
}

Loader::Loaded Loader::load(const Spec& spec, Device device, Target target,
                            const Variant& variant) {
  const std::string config = config_text(spec, target, variant);
  // The cards of one target share a shelf, so that the second finds what the first compiled.
  Shelf& shelf = shelves_[std::hash<std::string>{}(config) % shelves_.size()];
  const std::string key = config + " on " + to_string(device);
  const std::scoped_lock lock(shelf.mutex);
  Loaded code = shelf.loaded[key].lock();
  if (code) return code;
  const auto gpu = device.is_cuda() ? std::optional(cuda::find_gpu(device)) : std::nullopt;
  const Toolchain toolchain{.nvrtc = settings_.toolchain.nvrtc, .driver = gpu ? gpu->driver : 0};
  binaries_.get(spec, target, variant, toolchain, [&](const Binary& binary) {
    if (gpu) {
      code = shelf.modules.emplace_back(cuda::load(*gpu, variant, binary));
    } else {
      const auto mapped = std::make_shared<CpuVariant>(variant, binary);
      if (settings_.perf_map) add_to_perf_map(binary, mapped->base(), config, log_);
      code = mapped;
    }
  });
  shelf.loaded[key] = code;
  sweep(shelf.loaded, shelf.next_sweep);
  return code;
}

}  // namespace blockjit
