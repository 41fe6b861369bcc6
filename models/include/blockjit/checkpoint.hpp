#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/export.hpp>
#include <blockjit/format.hpp>
#include <blockjit/linear.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

/// What to assume where a checkpoint does not say how it is quantized.
struct CheckpointOptions {
  /// The side of FP8's square blocks, if no config gives it. By default, 128.
  std::optional<std::int64_t> block_size{};
  /// Whether an FP8 tensor with no scale gets a scale of 1. If not, such a tensor is an error. It
  /// is an error anyway if the checkpoint shows any sign that the scale exists elsewhere.
  bool allow_unscaled = false;
};

/// A model's safetensors files, and the layers in them. Each file is mapped read-only when a tensor
/// in it is first viewed. Threads may share a checkpoint, and it is cheap to copy. Do not change
/// the files while it lives.
class BLOCKJIT_API Checkpoint {
 public:
  /// Describes one weight matrix, or one stack of experts' matrices.
  struct Layer {
    /// The format in which `weights` returns the layer. Its scales are row-major, and an
    /// unquantized layer has none.
    Format format{};
    /// The number of outputs.
    std::int64_t n = 0;
    /// The number of inputs.
    std::int64_t k = 0;
    /// The number of matrices, if the layer is a stack.
    std::optional<std::int64_t> experts{};
    /// Whether the unquantized model holds each matrix as [k,n], as it does for GPT-2's `Conv1D`
    /// layers and the experts of Llama 4 and gpt-oss. `weights` returns [n,k] either way.
    bool transposed = false;
    /// The name of the weight in the unquantized model: the layer's name, with or without
    /// ".weight".
    std::string weight{};
    /// The name of the stored bias. It is empty if there is none.
    std::string bias{};
    /// The names of the stored tensors that make up the weight: codes, scales, input scales, and
    /// any markers that name its format.
    std::vector<std::string> tensors{};
  };
  /// Each key is a weight's name without its suffix, such as "model.layers.0.mlp.up_proj".
  using Layers = std::map<std::string, Layer, std::less<>>;

  /// Describes one tensor in the files.
  struct Tensor {
    std::string dtype;  ///< As the file spells it, such as "F8_E4M3".
    std::vector<std::int64_t> shape;
    std::int64_t bytes = 0;
    std::size_t file = 0;  ///< An index into `files()`.
    /// Whether the tensor belongs to the quantization, and so is not a parameter of the unquantized
    /// model. That is true of all of a quantized layer's `tensors`, and of a marker for the whole
    /// file.
    bool is_quantization = false;
  };
  using Tensors = std::map<std::string, Tensor, std::less<>>;

  /// Opens a folder or a single file. It checks every header, and checks each layer's tensors
  /// against one another and against the config. Throws `bad_file` if a check fails, or
  /// `unsupported` for a scheme such as AWQ.
  explicit Checkpoint(const std::filesystem::path& path, const CheckpointOptions& options = {});

  /// The safetensors files that hold the model. Any others in the folder are ignored.
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const;

  /// Every tensor in those files.
  [[nodiscard]] const Tensors& tensors() const;

  /// Every quantized weight, and every other matrix that is named as a weight.
  [[nodiscard]] const Layers& layers() const;

  /// A layer's tensors, dense and in the form that a `Linear` takes. For a stack, you must name an
  /// `expert`. A stored input scale for FP8 or NVFP4 is included.
  ///
  /// The views point into the mapped file, which the result keeps mapped. If the file stores the
  /// layer in another form, such as with swapped nibbles, they point to a rearranged copy instead.
  [[nodiscard]] LinearWeights weights(std::string_view layer,
                                      std::optional<std::int64_t> expert = {}) const;

  /// Like `weights`, but always reads the tensors into memory that the result owns, and maps
  /// nothing.
  [[nodiscard]] LinearWeights read_weights(std::string_view layer,
                                           std::optional<std::int64_t> expert = {}) const;

  /// A view of any tensor, such as a norm's weight, by its full name. It is valid while any copy of
  /// this checkpoint lives.
  [[nodiscard]] TensorView view(std::string_view tensor) const;

  /// Copies any tensor's bytes to `out`, which must have exactly their size. It maps nothing.
  void read(std::string_view tensor, std::span<std::byte> out) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
