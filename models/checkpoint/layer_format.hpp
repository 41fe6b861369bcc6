#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/checkpoint/markers.hpp"
#include "models/checkpoint/stored_layer.hpp"

namespace blockjit::checkpoint {

/// Works out quantized layers' formats, shapes and arrangements. The files' declarations give the
/// candidates, and the tensors must fit exactly one. A block is never worked out by dividing
/// shapes, which is wrong for ragged ones.
class FormatReader {
 public:
  FormatReader(const Shards& shards, const Config& config, const Markers& markers,
               const CheckpointOptions& options);

  /// The first step, from a layer's codes and scales. It settles all of an FP4 layer, and leaves an
  /// FP8 one with its shape as stored.
  void read_elements(const std::string& name, StoredLayer& layer) const;

  /// The second, once the shapes of all stacks are known. `is_transposed` is what they show.
  void read_blocks(const std::string& name, StoredLayer& layer,
                   std::optional<bool> is_transposed) const;

 private:
  void read_fp4(const std::string& name, StoredLayer& layer, const Declaration& said) const;
  [[nodiscard]] bool is_swizzled(const StoredLayer& layer, const Declaration& said) const;
  [[nodiscard]] std::optional<StoredLayer> fp8_in_order(StoredLayer layer, const Declaration& said,
                                                        bool transposed) const;
  [[nodiscard]] bool read_slices(const std::string& name, StoredLayer& layer) const;

  const Shards& shards_;
  const Config& config_;
  const Markers& markers_;
  /// The blocks that FP8 scales may have: the config's, or else the options'.
  std::vector<Format> blocks_;
  bool are_blocks_declared_;
};

/// The number of slices that a layer's rows are stored in: MiMo-V2 keeps its fused q, k and v as
/// the tensor-parallel ranks held them, one after another. It is 1 for any other layer.
std::int64_t slices_of(const std::string& name, const Shards& shards, const Config& config);

/// The shape of a layer's scales in this format, as a row-major grid.
Shape grid_of(const StoredLayer& layer, const Format& format);

/// Whether a tensor has one float for the layer, or one for each of its matrices.
bool is_scalar_of(const StoredLayer& layer, const StoredTensor& tensor);

}  // namespace blockjit::checkpoint
