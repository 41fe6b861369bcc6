#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <unordered_map>

#include "codegen/fail.hpp"
#include "runtime/cache/binary_cache.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/cpu/packing.hpp"
#include "runtime/cpu/perf_map.hpp"
#include "runtime/gemm_state.hpp"

namespace blockjit {
namespace {

// Only the fields that vary among a model's layers. Equality settles the rest.
struct GemmSpecHash {
  std::size_t operator()(const GemmSpec& spec) const noexcept {
    std::size_t hash = 0;
    for (const std::int64_t field : {spec.n, spec.k, spec.m.min, spec.m.max, spec.a.block_cols(),
                                     spec.b.block_rows(), spec.b.block_cols()}) {
      hash = (hash ^ static_cast<std::size_t>(field)) * 0x9E3779B97F4A7C15U;
    }
    return hash;
  }
};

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

  std::optional<GemmKernel> known(const GemmSpec& spec) {
    const std::shared_lock lock(kernels_mutex);
    const auto found = kernels.find(spec);
    return found == kernels.end() ? std::nullopt : std::optional(found->second);
  }

  std::shared_ptr<const LoadedVariant> load(const Spec& spec, Target target,
                                            const Variant& variant) {
    const std::string config = config_text(spec, target, variant);
    const std::scoped_lock lock(loaded_mutex);
    auto& code = loaded[config];
    if (!code) {
      const Binary binary = binaries.get(spec, target, variant);
      code = std::make_shared<LoadedVariant>(variant, binary);
      if (settings.perf_map) add_to_perf_map(binary, code->address(), config, log);
    }
    return code;
  }

  Settings settings;
  Log log;
  BinaryCache binaries;

  // Two locks, so that a repeated request never waits for another thread's compile.
  std::shared_mutex kernels_mutex;
  std::unordered_map<GemmSpec, GemmKernel, GemmSpecHash> kernels;
  std::mutex loaded_mutex;
  std::map<std::string, std::shared_ptr<const LoadedVariant>> loaded;
};

Runtime::Runtime() : Runtime(RuntimeOptions{}) {}

Runtime::Runtime(const RuntimeOptions& options) : state_(std::make_unique<State>(options)) {}

Runtime::~Runtime() = default;

GemmKernel Runtime::compile(const GemmSpec& spec, Device device) {
  need_cpu(device);
  if (auto kernel = state_->known(spec)) return *std::move(kernel);

  const Spec checked(spec);
  GemmKernel::State kernel{.spec = checked.gemm(),
                           .target = target(device),
                           .choices = {},
                           .num_threads = state_->settings.num_threads};
  const Plan plan = make_plan(checked, kernel.target, host_vendor());
  for (const Bucket& bucket : plan.buckets) {
    kernel.choices.push_back(
        {.m = bucket.m,
         .code = state_->load(checked, kernel.target, plan.variants[bucket.variant])});
  }
  const GemmKernel handle(std::make_shared<GemmKernel::State>(std::move(kernel)));
  const std::scoped_lock lock(state_->kernels_mutex);
  return state_->kernels.try_emplace(spec, handle).first->second;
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
