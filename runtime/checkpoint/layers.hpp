#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <blockjit/checkpoint.hpp>

#include "runtime/checkpoint/config.hpp"
#include "runtime/checkpoint/families.hpp"
#include "runtime/checkpoint/shards.hpp"

namespace blockjit::checkpoint {

using Shape = std::vector<std::int64_t>;

/// A weight and the tensors that go with it, whose shapes all agree.
struct StoredLayer {
  const Family* family = nullptr;
  Format format{};
  Shape shape{};  ///< In elements: [n,k] after the extents of any stack. Unscaled FP8 has any rank.
  const StoredTensor* codes = nullptr;
  const StoredTensor* scales = nullptr;  ///< Null if it is not quantized, or if it takes 1.0.
  const StoredTensor* global_scale = nullptr;
  const StoredTensor* input_scale = nullptr;
  const StoredTensor* bias = nullptr;
  /// Every tensor that dequantizing does away with.
  std::vector<const StoredTensor*> parts{};

  [[nodiscard]] std::int64_t n() const { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }
  [[nodiscard]] std::int64_t k() const { return shape.empty() ? 1 : shape.back(); }
  [[nodiscard]] bool is_stack() const { return shape.size() > 2; }
  [[nodiscard]] std::int64_t matrices() const;
  /// In bytes from the start of their tensors.
  [[nodiscard]] std::int64_t codes_offset(std::int64_t matrix) const;
  [[nodiscard]] std::int64_t scales_offset(std::int64_t matrix) const;

  [[nodiscard]] Checkpoint::Layer summary() const;
};

using StoredLayers = std::map<std::string, StoredLayer, std::less<>>;

/// Throws unless every quantized tensor is part of a layer that we can read.
StoredLayers find_layers(const Shards& shards, const Config& config,
                         const CheckpointOptions& options);

/// All that is read from a checkpoint's headers.
struct Contents {
  Contents(const std::filesystem::path& path, const CheckpointOptions& options)
      : shards(path), config(shards.folder), layers(find_layers(shards, config, options)) {}

  Shards shards;
  Config config;
  StoredLayers layers;
};

}  // namespace blockjit::checkpoint
