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

struct CheckpointOptions {
  /// The side of FP8's square blocks, where no config gives them. By default 128.
  std::optional<std::int64_t> block_size{};
  /// Whether an FP8 tensor that has no scale takes 1.0. Otherwise it is an error. It is an error
  /// anyway if anything shows that the tensor has a scale elsewhere.
  bool allow_unscaled = false;
};

/// A model's safetensors files, and the layers in them. A file is mapped read-only when it is first
/// viewed. Threads may share a checkpoint, and it is cheap to copy. The files must be left
/// unchanged while it lives.
class BLOCKJIT_API Checkpoint {
 public:
  struct Layer {
    /// As `weights` gives it, with row-major scales. It has none if the layer is not quantized.
    Format format{};
    std::int64_t n = 0;                     ///< Outputs.
    std::int64_t k = 0;                     ///< Inputs.
    std::optional<std::int64_t> experts{};  ///< For a stack of matrices.
    /// Whether the model's unquantized weight has its matrices as [k,n], as do GPT-2's `Conv1D`
    /// layers and the experts of Llama 4 and gpt-oss. `weights` gives [n,k] either way.
    bool transposed = false;
    /// The name of that unquantized weight: the layer's own, or that and ".weight".
    std::string weight{};
    /// The name of the stored bias, or empty.
    std::string bias{};
    /// The stored tensors that stand for the weight: codes, scales, input scales and markers.
    std::vector<std::string> tensors{};
  };
  /// By the weight's name, less its suffix: "model.layers.0.mlp.up_proj".
  using Layers = std::map<std::string, Layer, std::less<>>;

  struct Tensor {
    std::string dtype;  ///< As the file spells it, such as "F8_E4M3".
    std::vector<std::int64_t> shape;
    std::int64_t bytes = 0;
    std::size_t file = 0;  ///< An index into `files()`.
    /// Whether it only describes the quantization, and so is no parameter of the model. That is
    /// true of each of a quantized layer's `tensors`, and of a marker for the whole file.
    bool is_quantization = false;
  };
  using Tensors = std::map<std::string, Tensor, std::less<>>;

  /// Opens a folder, or one file. It checks every header, and each layer's tensors against one
  /// another and the config. Throws `bad_file`, or `unsupported` for a scheme such as AWQ.
  explicit Checkpoint(const std::filesystem::path& path, const CheckpointOptions& options = {});

  /// The safetensors files that hold the model. Others in its folder are no part of it.
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const;

  /// Every tensor in those files.
  [[nodiscard]] const Tensors& tensors() const;

  /// Every quantized weight, and every other matrix that is named as a weight.
  [[nodiscard]] const Layers& layers() const;

  /// A layer's tensors, dense and in the form that a `Linear` takes. A stack needs an `expert`.
  /// They are the mapped bytes, which the result keeps mapped, or a rearranged copy where the file
  /// has another form, such as swapped nibbles. A stored input scale of FP8 or NVFP4 comes along.
  [[nodiscard]] LinearWeights weights(std::string_view layer,
                                      std::optional<std::int64_t> expert = {}) const;

  /// The same, but always a copy, which the result owns. No page of the files is mapped.
  [[nodiscard]] LinearWeights read_weights(std::string_view layer,
                                           std::optional<std::int64_t> expert = {}) const;

  /// Any tensor, such as a norm's, by its whole name. It is valid while any copy of this lives.
  [[nodiscard]] TensorView view(std::string_view tensor) const;

  /// Copies any tensor's bytes to `out`, which must be of their size. No page is mapped.
  void read(std::string_view tensor, std::span<std::byte> out) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
