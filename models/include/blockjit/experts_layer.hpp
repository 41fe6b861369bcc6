#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <blockjit/export.hpp>
#include <blockjit/linear.hpp>

namespace blockjit {

/// One expert's layers, as `Checkpoint::weights` returns them. For tensor parallelism, set their
/// slices to the rank's part.
struct ExpertWeights {
  /// Either two layers, gate and then up, or one layer that holds both.
  std::vector<LinearWeights> gate_up{};
  LinearWeights down{};
};

/// How an `Experts` layer runs.
struct ExpertsOptions {
  /// The number of experts that each token goes to. You must set it.
  std::int64_t top_k = 0;
  Gate gate = Gate::silu;
  /// As `GemmSpec::limit`.
  std::optional<float> limit{};
  /// The type of the input: f32, f16 or bf16.
  DType in = bf16;
  /// The type of the output. By default, the same as `in`.
  std::optional<DType> out{};
  /// Whether to quantize both GEMMs' inputs, as `LinearOptions::quantize_input` does. A token is
  /// quantized only once for all its experts. For that reason NVFP4 uses the largest input decode
  /// scale of any gate or up layer, and FP8 uses no stored input scale.
  bool quantize_input = false;
  /// The numbers of tokens that calls may have. By default, any.
  MRange m{};
  /// The threads that do the packing, which always runs on the CPU. By default, it uses OpenMP.
  Executor* executor = nullptr;
  /// As `LinearOptions::int8_input`.
  bool int8_input = false;
  /// Where the layer runs.
  Device device = Device::cpu();
};

/// The arguments of an `Experts` layer. Each follows the rules of the same field in `ExpertsArgs`.
struct ExpertsLayerArgs {
  TensorView in{};
  TensorView ids{};
  TensorView weights{};
  TensorView out{};
  Workspace workspace{};
  Executor* executor = nullptr;
  void* stream = nullptr;
};

/// A mixture-of-experts layer: an `ExpertsKernel` with its own packed copy of the weights. Like a
/// kernel handle, it is cheap to copy, may be called from many threads at once, and may outlive its
/// `Runtime`. A call never compiles. On a GPU, a call needs a workspace, and never allocates or
/// waits.
class BLOCKJIT_API Experts {
 public:
  /// Makes an empty object, to assign to later. Using it is an error.
  Experts() = default;

  /// Copies the weights and compiles the kernels. The experts must all have the same format and
  /// sizes, and either all or none must have biases. Their tensors may be on any device. Building a
  /// layer on a GPU waits for that GPU's streams.
  Experts(Runtime& runtime, const std::vector<ExpertWeights>& experts,
          const ExpertsOptions& options);

  /// Runs the layer. Calls that run at the same time each need their own output and workspace.
  void operator()(const ExpertsLayerArgs& args) const;

  /// The size of a workspace that is enough for every M up to `max_m`.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_m) const;

  /// The layer's sizes and formats, after slicing.
  [[nodiscard]] const ExpertsSpec& spec() const;
  [[nodiscard]] Device device() const;
  /// The specs of the kernels that the layer runs, to pass to `Runtime::prewarm`.
  [[nodiscard]] std::vector<Spec> specs() const;

  /// Internal, and defined in no public header.
  struct State;

 private:
  [[nodiscard]] const State& state() const;

  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
