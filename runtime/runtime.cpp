#include <map>
#include <mutex>
#include <set>

#include "codegen/fail.hpp"
#include "runtime/cache/binary_cache.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/cpu/packing.hpp"
#include "runtime/cpu/perf_map.hpp"
#include "runtime/kernel_table.hpp"
#include "runtime/posix.hpp"

namespace blockjit {
namespace {

void need_cpu(Device device) {
  if (device.is_cuda()) {
    fail(ErrorCode::unsupported, "the device is {}, but this build has no CUDA back end",
         to_string(device));
  }
}

}  // namespace

struct Runtime::State {
  explicit State(const RuntimeOptions& options)
      : settings(options), log(settings.log_level, options.log_sink), binaries(settings, log) {}

  std::shared_ptr<const LoadedVariant> load(const Spec& spec, Target target,
                                            const Variant& variant) {
    const std::string config = config_text(spec, target, variant);
    Shelf& shelf = shelves[std::hash<std::string>{}(config) % shelves.size()];
    const std::scoped_lock lock(shelf.mutex);
    std::shared_ptr<const LoadedVariant> code = shelf.loaded[config].lock();
    if (code) return code;
    binaries.get(spec, target, variant, [&](const Binary& binary) {
      code = std::make_shared<LoadedVariant>(variant, binary);
      if (settings.perf_map) add_to_perf_map(binary, code->base(), config, log);
    });
    shelf.loaded[config] = code;
    sweep(shelf.loaded, shelf.next_sweep);
    return code;
  }

  KernelTable::State build(const Spec& spec, Target target) {
    Kernel::State kernel{.spec = fields_of(spec),
                         .target = target,
                         .choices = {},
                         .num_threads = settings.num_threads};
    const Plan plan = make_plan(spec, target, host_vendor());
    for (const Bucket& bucket : plan.buckets) {
      kernel.choices.push_back(
          {.m = bucket.m, .code = load(spec, target, plan.variants[bucket.variant])});
    }
    return std::make_shared<Kernel::State>(std::move(kernel));
  }

  /// Loaded variants, by their config. Handles that differ only in M share them.
  struct Shelf {
    std::mutex mutex;
    std::map<std::string, std::weak_ptr<const LoadedVariant>> loaded;
    std::size_t next_sweep = 0;
  };

  Settings settings;
  Log log;
  BinaryCache binaries;
  // A repeated request never waits for another thread's compile, and a new one seldom does.
  KernelTable kernels;
  std::array<Shelf, 64> shelves;
};

Runtime::Runtime() : Runtime(RuntimeOptions{}) {}

Runtime::Runtime(const RuntimeOptions& options) : state_(std::make_unique<State>(options)) {}

Runtime::~Runtime() = default;

template <typename Handle, typename Fields>
Handle Runtime::handle_for(const Fields& spec, Device device) {
  need_cpu(device);
  Handle handle;
  handle.state_ = state_->kernels.find(spec);
  if (!handle.state_) {
    const Spec checked(spec);
    handle.state_ = state_->kernels.add(spec, state_->build(checked, target(device)));
  }
  return handle;
}

GemmKernel Runtime::compile(const GemmSpec& spec, Device device) {
  return handle_for<GemmKernel>(spec, device);
}

QuantizeKernel Runtime::compile(const QuantizeSpec& spec, Device device) {
  return handle_for<QuantizeKernel>(spec, device);
}

DequantizeKernel Runtime::compile(const DequantizeSpec& spec, Device device) {
  return handle_for<DequantizeKernel>(spec, device);
}

RelayoutKernel Runtime::compile(const RelayoutSpec& spec, Device device) {
  return handle_for<RelayoutKernel>(spec, device);
}

CacheCounts Runtime::prewarm(const Spec& spec, Target target) {
  CacheCounts counts;
  std::set<std::string> done;
  for (const Vendor vendor : kVendors) {
    const Plan plan = make_plan(spec, target, vendor);
    for (const Bucket& bucket : plan.buckets) {
      const Variant& variant = plan.variants[bucket.variant];
      if (!done.insert(variant.name).second) continue;
      ++(state_->binaries.prewarm(spec, target, variant) ? counts.compiled : counts.cached);
    }
  }
  return counts;
}

PackedWeights Runtime::pack(const TensorView& codes, Device device,
                            const PackOptions& options) const {
  const std::size_t size = packed_bytes(codes, device);
  auto owner = options.memory ? nullptr : std::make_shared<Mapping>(size);
  const std::span<std::byte> memory = options.memory ? *options.memory : owner->bytes();
  OpenMpExecutor openmp(state_->settings.num_threads);
  Executor& executor = options.executor != nullptr ? *options.executor : openmp;
  return {pack_into(memory, codes, target(device), executor), std::move(owner)};
}

std::size_t Runtime::packed_bytes(const TensorView& codes, Device device) const {
  static_cast<void>(target(device));
  return packed_size(codes);
}

std::vector<std::string> Runtime::variants(const Spec& spec, Device device) const {
  std::vector<std::string> names;
  for (const Variant& variant : make_plan(spec, target(device), host_vendor()).variants) {
    names.push_back(variant.name);
  }
  return names;
}

Target Runtime::target(Device device) const {
  need_cpu(device);
  return host_target(state_->settings.cpu_target);
}

CacheCounts Runtime::counts() const { return state_->binaries.counts(); }

}  // namespace blockjit
