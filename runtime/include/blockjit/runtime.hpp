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

/// The settings of a `Runtime`. A field that you leave unset is read from the environment variable
/// that its comment names, or else takes its default. An invalid value is an error.
struct RuntimeOptions {
  /// BLOCKJIT_CACHE_DIR: the writable cache. By default it is `$XDG_CACHE_HOME/blockjit`, or else
  /// `~/.cache/blockjit`. Set the field to an empty path to keep kernels only in memory.
  std::optional<std::filesystem::path> cache_dir{};
  /// BLOCKJIT_CACHE_PATH: read-only caches, which are searched before the writable one.
  std::optional<std::vector<std::filesystem::path>> cache_path{};
  /// BLOCKJIT_JIT: whether to compile kernels on demand, as by default. If it is off, asking for a
  /// kernel that no cache holds is a `not_cached` error.
  std::optional<bool> jit{};
  /// BLOCKJIT_CPU_TARGET: the target to use in place of the CPU's best one.
  std::optional<Target> cpu_target{};
  /// BLOCKJIT_NUM_THREADS: the threads for a call that has no executor, from 1 to 1024. By default,
  /// as many as OpenMP would use.
  std::optional<int> num_threads{};
  /// BLOCKJIT_PERF_MAP: whether to write the names of generated functions for `perf`. By default,
  /// that happens only if `perf` started the process.
  std::optional<bool> perf_map{};
  /// BLOCKJIT_LOG: the least severe level to log, which is `warn` by default.
  std::optional<LogLevel> log_level{};
  /// Receives the log in place of standard error, one message at a time. The runtime keeps a copy
  /// of it, and may call it on any thread. It must not call the runtime, or fork.
  std::function<void(LogLevel, std::string_view)> log_sink{};
  /// BLOCKJIT_NVRTC: the libnvrtc.so to use in place of the first one that is found.
  std::optional<std::filesystem::path> nvrtc{};
  /// BLOCKJIT_CACHE_MAX_SIZE: a limit on the bytes of entries in the writable cache. Past it, the
  /// least recently used are removed. By default, and at 0, there is no limit.
  std::optional<std::int64_t> cache_max_size{};
  /// BLOCKJIT_RECORD: a manifest to which `compile` adds each spec, so that you can prewarm it
  /// later.
  std::optional<std::filesystem::path> record{};
  /// BLOCKJIT_CLANG: the Clang that compiles your CPU templates, in place of the one on PATH.
  std::optional<std::filesystem::path> clang{};
};

/// How many variants a runtime has compiled, and how many it has found on disk.
struct CacheCounts {
  std::int64_t compiled = 0;
  std::int64_t cached = 0;
};

/// Turns specs into kernels, through a cache in memory and on disk. Any number of threads may use
/// one at once. A forked child may go on using it for the CPU.
class BLOCKJIT_API Runtime {
 public:
  /// Reads its settings from the environment. It opens no device.
  Runtime();
  /// The same, but a field that is set in `options` takes precedence over the environment.
  explicit Runtime(const RuntimeOptions& options);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// Returns a handle that has loaded every variant that the spec's range of M needs. Each comes
  /// from a cache, or is compiled and then cached. The other overloads follow the same rules.
  ///
  /// While a handle lives, asking for its spec again costs one hash-table lookup. On the CPU,
  /// releasing the last handle frees its code. You may still call `compile` before every GEMM,
  /// because the runtime keeps the 256 most recent specs that were requested again after being
  /// released. A GPU's code stays loaded while the runtime lives, since a CUDA graph may have
  /// captured it.
  [[nodiscard]] GemmKernel compile(const GemmSpec& spec, Device device = Device::cpu());
  [[nodiscard]] QuantizeKernel compile(const QuantizeSpec& spec, Device device = Device::cpu());
  [[nodiscard]] DequantizeKernel compile(const DequantizeSpec& spec, Device device = Device::cpu());
  [[nodiscard]] RelayoutKernel compile(const RelayoutSpec& spec, Device device = Device::cpu());
  [[nodiscard]] ExpertsKernel compile(const ExpertsSpec& spec, Device device = Device::cpu());
  [[nodiscard]] TemplateKernel compile(const TemplateSpec& spec, Device device = Device::cpu());

  /// Compiles specs ahead of time into the writable cache, and needs no device. It stores every
  /// variant that `compile` could ask for on any device of the targets, adds the specs to the
  /// folder's manifest, and keeps a copy of each template's sources. Unlike `compile`, it fails if
  /// it cannot write to the folder.
  PrewarmReport prewarm(const std::vector<Spec>& specs, const PrewarmOptions& options = {});
  /// Prewarms the specs in the writable cache's own manifest, as you should after an upgrade.
  /// Without `targets`, each spec is compiled for the targets that it had before.
  PrewarmReport rebuild(const PrewarmOptions& options = {});

  /// Checks a spec's kernels against a scalar reference, and then times them on random data at
  /// several M in its range. Throws `wrong_result` if one fails the check. Run nothing else
  /// meanwhile.
  std::vector<Measurement> benchmark(const Spec& spec, const BenchmarkOptions& options = {});
  /// Times the variants for each range of M, and notes in the writable cache those that clearly
  /// beat the planner's choice. Handles that are made afterwards use the winners, on the same
  /// device model and with the same number of threads.
  std::vector<TuneResult> tune(const Spec& spec, const TuneOptions& options = {});

  /// Copies weights [n,k], or a stack [groups,n,k], into the layout that the device reads fastest.
  /// You may free `codes` afterwards. Packing compiles nothing, and the result serves every spec
  /// with the same dtype and shape, whatever its scales.
  ///
  /// For a GPU, the codes must be e4m3 or e2m1, and may be on that GPU or on the CPU. The result
  /// serves only specs with bf16 activations. The call waits for the GPU, so a CUDA graph cannot
  /// capture it. A stack that is packed for a GPU is its packed matrices end to end, so you can
  /// also pack them one at a time.
  [[nodiscard]] PackedWeights pack(const TensorView& codes, Device device = Device::cpu(),
                                   const PackOptions& options = {}) const;
  /// Undoes `pack`, by writing the original elements to `codes`. That view must be in the CPU's
  /// memory, and have the dtype and shape that were packed.
  void unpack(const PackedWeights& weights, const TensorView& codes) const;
  /// The size of the memory that `pack` needs for these codes.
  [[nodiscard]] std::size_t packed_bytes(const TensorView& codes,
                                         Device device = Device::cpu()) const;
  /// Whether packing the weights speeds up GEMMs and experts on this device, for activations in
  /// format `a` and weights in format `b`. On the CPU it is always true.
  [[nodiscard]] bool gains_by_packing(const Format& a, const Format& b,
                                      Device device = Device::cpu()) const;

  /// The names that this spec's `variant` field may have on this device.
  [[nodiscard]] std::vector<std::string> variants(const Spec& spec,
                                                  Device device = Device::cpu()) const;

  /// The target that `compile` uses for a device.
  [[nodiscard]] Target target(Device device = Device::cpu()) const;

  /// The folder of the writable cache. The path is empty if there is none.
  [[nodiscard]] const std::filesystem::path& cache_dir() const;

  /// The variants that `compile` and `prewarm` have compiled or found so far.
  [[nodiscard]] CacheCounts counts() const;

  /// Internal, and defined in no public header.
  struct State;

 private:
  template <typename Handle, typename Fields>
  Handle handle_for(const Fields& spec, Device device);

  std::unique_ptr<State> state_;
};

}  // namespace blockjit
