#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <blockjit/export.hpp>
#include <blockjit/format.hpp>
#include <blockjit/linear.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

struct CheckpointOptions {
  /// The side of FP8's square blocks, where no config gives them. By default 128.
  std::optional<std::int64_t> block_size{};
  /// Whether an FP8 tensor that has no scale takes 1.0. Otherwise it is an error.
  bool allow_unscaled = false;
};

/// A model's safetensors files, mapped read-only, and the layers in them. Immutable, so threads may
/// share it, and cheap to copy. The files must be left unchanged while it lives.
class BLOCKJIT_API Checkpoint {
 public:
  struct Layer {
    Format format{};  ///< It has no scales if the layer is not quantized.
    std::int64_t n = 0;
    std::int64_t k = 0;
    std::optional<std::int64_t> experts{};  ///< For a stack of matrices.
  };
  /// By the weight's name, less its suffix: "model.layers.0.mlp.up_proj".
  using Layers = std::map<std::string, Layer, std::less<>>;

  /// Opens a folder, or one file. It checks every header, and each layer's tensors against one
  /// another. Throws `bad_file`, or `unsupported` for a scheme such as AWQ.
  explicit Checkpoint(const std::filesystem::path& path, const CheckpointOptions& options = {});

  /// Every quantized weight, and every other matrix that is named as a weight.
  [[nodiscard]] const Layers& layers() const;

  /// A layer's mapped bytes, for a `Linear`, which keeps them mapped. A stack needs an `expert`.
  [[nodiscard]] LinearWeights weights(std::string_view layer,
                                      std::optional<std::int64_t> expert = {}) const;

  /// Any tensor, such as a norm's, by its whole name. It is valid while any copy of this lives.
  [[nodiscard]] TensorView view(std::string_view tensor) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
