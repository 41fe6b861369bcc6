#pragma once

#include <map>
#include <string>

#include "models/checkpoint/scheme.hpp"
#include "models/checkpoint/shards.hpp"

namespace blockjit::checkpoint {

/// What safetensors files say of their own quantization, beside any config:
///
/// - `quantization_config` in a header's metadata is a config's entry, as JSON.
/// - `_quantization_metadata` there has ComfyUI's description of each layer under "layers".
/// - A tensor `X.comfy_quant` has that description of layer X, as the bytes of its JSON.
class Markers {
 public:
  /// Adds the headers' entries to `from_configs`. Throws `unsupported` for a format or a key that
  /// is not known.
  Markers(const Shards& shards, Scheme from_configs);

  [[nodiscard]] const Scheme& scheme() const { return scheme_; }

  /// All that the files say of a layer. Throws `unsupported` if they disagree.
  [[nodiscard]] Declaration of_layer(const std::string& name) const;

  /// If it is not empty, a layer whose layout is not declared may well have swizzled scales, and
  /// this says why.
  [[nodiscard]] const std::string& doubt() const { return doubt_; }
  /// Whether the doubt is of the order of nibbles too.
  [[nodiscard]] bool doubts_nibbles() const { return doubts_nibbles_; }

 private:
  void read_header(const Shard& shard);
  void read_marker(const StoredTensor& marker);

  Scheme scheme_;
  /// A header's names may lack a prefix that the tensors have, such as "model.diffusion_model.".
  std::map<std::string, Declaration, std::less<>> from_headers_;
  std::map<std::string, Declaration, std::less<>> from_tensors_;
  std::string doubt_;
  bool doubts_nibbles_ = false;
};

}  // namespace blockjit::checkpoint
