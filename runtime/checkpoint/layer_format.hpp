#pragma once

#include <vector>

#include "runtime/checkpoint/layers.hpp"

namespace blockjit::checkpoint {

/// The blocks that FP8 scales may have: the config's, or else the options'.
struct Fp8Blocks {
  Fp8Blocks(const Config& config, const CheckpointOptions& options);

  std::vector<Format> formats;
  bool are_from_config;
};

/// The shape of a layer's scales in this format.
Shape grid_of(const StoredLayer& layer, const Format& format);

/// Fills in a layer's format and shape from its codes and scales. A block is never worked out by
/// dividing shapes, which is wrong for ragged ones.
void read_format(StoredLayer& layer, const Fp8Blocks& blocks);

/// Whether a tensor has one float for the layer, or one for each of its matrices.
bool is_scalar_of(const StoredLayer& layer, const StoredTensor& tensor);

}  // namespace blockjit::checkpoint
