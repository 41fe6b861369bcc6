#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "models/checkpoint/layers.hpp"

/// Checks on the tensors that no layer takes. To pass over one of these would give wrong weights.
namespace blockjit::checkpoint {

/// Throws `unsupported` for a tensor of a scheme such as AWQ, or of a type such as E5M2.
void reject_foreign(const StoredTensor& tensor);

/// For a tensor that no layer takes. Throws if its name is that of codes or scales, or if it is
/// stored under a quantized layer and may change what that layer's codes mean.
void reject_unexplained(const StoredTensor& tensor, const StoredLayers& layers);

/// The tensors that no layer takes and that are named like scales.
class LooseScales {
 public:
  explicit LooseScales(const std::vector<const StoredTensor*>& untaken);

  /// Throws if the codes of a layer that has no scale seem to have one after all: under a name that
  /// no family has, or in a shard that was not opened.
  void check_has_none(const StoredTensor& codes, const std::string& layer,
                      const Shards& shards) const;

  /// The first of those checks alone: for a scale whose name starts with the layer's.
  void check_none_under(const StoredTensor& codes, const std::string& layer) const;

 private:
  std::map<std::string_view, const StoredTensor*> by_name_;
  std::map<std::string_view, const StoredTensor*> by_module_;
};

/// For one shard that is read alone. Throws if the index beside it puts a part of this layer in
/// another.
void reject_parts_elsewhere(const std::string& name, const StoredLayer& layer,
                            const Shards& shards);

}  // namespace blockjit::checkpoint
