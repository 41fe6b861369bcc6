#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/benchmark.hpp>
#include <blockjit/device.hpp>
#include <blockjit/experts.hpp>
#include <blockjit/export.hpp>
#include <blockjit/gemm.hpp>
#include <blockjit/packed_weights.hpp>
#include <blockjit/prewarm.hpp>
#include <blockjit/quantize.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>
#include <blockjit/template_kernel.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

enum class LogLevel { trace, debug, info, warn, error, off };

/// A field that is set wins over its environment variable.
struct RuntimeOptions {
  /// BLOCKJIT_CACHE_DIR: the writable cache. An empty path means a cache in memory alone.
  std::optional<std::filesystem::path> cache_dir{};
  /// BLOCKJIT_CACHE_PATH: read-only caches, searched first.
  std::optional<std::vector<std::filesystem::path>> cache_path{};
  /// BLOCKJIT_JIT: if off, a kernel that no cache holds is a `not_cached` error.
  std::optional<bool> jit{};
  /// BLOCKJIT_CPU_TARGET: this target rather than the CPU's best.
  std::optional<Target> cpu_target{};
  /// BLOCKJIT_NUM_THREADS: for calls with no executor. By default, as many as OpenMP would use.
  std::optional<int> num_threads{};
  /// BLOCKJIT_PERF_MAP: whether to name code for `perf`. By default, only if perf started us.
  std::optional<bool> perf_map{};
  /// BLOCKJIT_LOG: `warn` by default.
  std::optional<LogLevel> log_level{};
  /// Takes the log in place of stderr, one message at a time. It must not call the runtime, or
  /// fork. The runtime keeps a copy, and calls it on any thread.
  std::function<void(LogLevel, std::string_view)> log_sink{};
  /// BLOCKJIT_NVRTC: this libnvrtc.so rather than the first that is found.
  std::optional<std::filesystem::path> nvrtc{};
  /// BLOCKJIT_CACHE_MAX_SIZE: the bytes of entries in the writable cache, past which the least
  /// recently used go. By default, and at 0, there is no cap.
  std::optional<std::int64_t> cache_max_size{};
  /// BLOCKJIT_RECORD: a manifest that gains each spec that `compile` is asked for.
  std::optional<std::filesystem::path> record{};
  /// BLOCKJIT_CLANG: this Clang for CPU templates, rather than the one that is found on PATH.
  std::optional<std::filesystem::path> clang{};
};

/// Counts of binaries, one a variant.
struct CacheCounts {
  std::int64_t compiled = 0;
  std::int64_t cached = 0;  ///< Found on disk.
};

/// Turns specs into kernels, through a cache in memory and on disk. Any number of threads may use
/// one at once. A forked child may go on using it for the CPU.
class BLOCKJIT_API Runtime {
 public:
  /// Both read the environment, and open no device.
  Runtime();
  explicit Runtime(const RuntimeOptions& options);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// A handle with every variant for the spec's range of M loaded. While one lives, repeating the
  /// request is a hash-table lookup. Releasing the last frees its code, unless the spec had been
  /// released and requested again before: the runtime keeps the latest 256 of those. A GPU's
  /// code stays while the runtime lives, for the graphs that captured it.
  [[nodiscard]] GemmKernel compile(const GemmSpec& spec, Device device = Device::cpu());
  [[nodiscard]] QuantizeKernel compile(const QuantizeSpec& spec, Device device = Device::cpu());
  [[nodiscard]] DequantizeKernel compile(const DequantizeSpec& spec, Device device = Device::cpu());
  [[nodiscard]] RelayoutKernel compile(const RelayoutSpec& spec, Device device = Device::cpu());
  [[nodiscard]] ExpertsKernel compile(const ExpertsSpec& spec, Device device = Device::cpu());
  [[nodiscard]] TemplateKernel compile(const TemplateSpec& spec, Device device = Device::cpu());

  /// Stores in the writable cache all that `compile` could ask for on any device of the targets,
  /// and adds the specs to the folder's manifest. The folder also keeps a copy of each
  /// template's sources. Unlike `compile`, it fails if it cannot write.
  PrewarmReport prewarm(const std::vector<Spec>& specs, const PrewarmOptions& options = {});
  /// Prewarms what the writable cache's own manifest lists, as after an upgrade. With no `targets`,
  /// each spec is built for those that it had.
  PrewarmReport rebuild(const PrewarmOptions& options = {});

  /// Checks kernels against a scalar reference, then times them at a sample of the spec's M, on
  /// random data. A wrong result is an error. Nothing else should run meanwhile.
  std::vector<Measurement> benchmark(const Spec& spec, const BenchmarkOptions& options = {});
  /// Times the variants for each range of M, and stores in the writable cache those that clearly
  /// beat the planner's. Handles made from then on use them, on this device model and thread count.
  std::vector<TuneResult> tune(const Spec& spec, const TuneOptions& options = {});

  /// Copies weights [n,k], or a stack [groups,n,k], into the layout that the device reads
  /// fastest. It compiles nothing, and the result serves every spec with that dtype and shape.
  ///
  /// For a GPU, the codes are e4m3 or e2m1, there or on the CPU, and the result serves specs
  /// with bf16 activations. It waits for the GPU, so a graph cannot capture it. There, a packed
  /// stack is its packed matrices end to end, so they can also be packed one at a time.
  [[nodiscard]] PackedWeights pack(const TensorView& codes, Device device = Device::cpu(),
                                   const PackOptions& options = {}) const;
  /// Writes the codes back, to a view in the CPU's memory of the dtype and shape that they were
  /// packed from.
  void unpack(const PackedWeights& weights, const TensorView& codes) const;
  /// The memory that `pack` needs.
  [[nodiscard]] std::size_t packed_bytes(const TensorView& codes,
                                         Device device = Device::cpu()) const;
  /// Whether GEMMs and experts with these formats run faster there if their weights are packed.
  [[nodiscard]] bool gains_by_packing(const Format& a, const Format& b,
                                      Device device = Device::cpu()) const;

  /// The names that a spec's `variant` may have.
  [[nodiscard]] std::vector<std::string> variants(const Spec& spec,
                                                  Device device = Device::cpu()) const;

  /// The target that `compile` uses for a device.
  [[nodiscard]] Target target(Device device = Device::cpu()) const;

  /// The writable cache. Empty if there is none.
  [[nodiscard]] const std::filesystem::path& cache_dir() const;

  /// What `compile` and `prewarm` have done so far.
  [[nodiscard]] CacheCounts counts() const;

  /// Internal, and defined in no public header.
  struct State;

 private:
  template <typename Handle, typename Fields>
  Handle handle_for(const Fields& spec, Device device);

  std::unique_ptr<State> state_;
};

}  // namespace blockjit
