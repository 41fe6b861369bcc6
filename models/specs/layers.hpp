#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/format.hpp>

#include "models/checkpoint/config.hpp"

/// What kernels a model needs.
namespace blockjit::model {

/// One matrix. It stands for every expert of a stack.
struct Layer {
  std::string name;  ///< Such as "model.layers.0.mlp.up_proj".
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::optional<DType> bias{};
  Format format{};
  /// NVFP4 can do so only with a stored scale.
  bool can_quantize_input = true;
  /// Whether gate and up take turns in its rows, as in gpt-oss, and do not each have a half.
  bool is_interleaved = false;
  /// For MiMo-V2's fused q, k and v: the ranks whose parts its rows are, one after another.
  std::int64_t slices = 1;
  /// How many experts have such a matrix, or 0 if it is no expert's.
  std::int64_t experts = 0;
};

/// Those of one block of each kind, with no format unless theirs is not the model's usual one.
/// Throws `unsupported` for an architecture that has no row in architectures.cpp, and `bad_file` if
/// the config lacks a size.
std::vector<Layer> layers_by_config(const checkpoint::Config& config);

}  // namespace blockjit::model
