#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <blockjit/checkpoint.hpp>

#include "models/checkpoint/config.hpp"
#include "models/checkpoint/shards.hpp"
#include "models/checkpoint/stored_layer.hpp"

namespace blockjit::checkpoint {

/// All that is read from a checkpoint's configs and headers.
struct Contents {
  /// Throws unless every tensor that has to do with quantization is part of a layer that we can
  /// read, or is known to change no weight.
  Contents(const std::filesystem::path& path, const CheckpointOptions& options);
  /// Of an unquantized model that is in no file, from the text of its config.json.
  Contents(const std::string& config_text, SafetensorsHeader tensors);

  Config config;
  Shards shards;
  StoredLayers layers;
  /// What belongs to the quantization, but to no quantized layer: a marker for the whole file, or
  /// the input scale of a layer that was left alone.
  std::vector<const StoredTensor*> leftovers;
};

}  // namespace blockjit::checkpoint
