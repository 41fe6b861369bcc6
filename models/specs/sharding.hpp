#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "models/linear/scales.hpp"
#include "models/specs/layers.hpp"

/// How engines divide layers among ranks, and which they fuse. Both follow from a layer's name.
namespace blockjit::model {

/// Whether the name is of a projection in attention or an MLP.
bool is_projection(std::string_view name);

/// The names of the layers that are fused after this one. Empty unless it is the first of them.
std::vector<std::string> fused_after(std::string_view name);

class Sharding {
 public:
  /// Throws `invalid_argument` unless the model's heads can be shared among the ranks.
  Sharding(const checkpoint::Config& config, int ranks);

  /// What one rank holds: several pieces if the layer is stored fused, and all of a layer whose
  /// name says nothing. Throws `invalid_argument` if it does not divide.
  [[nodiscard]] std::vector<linear::Slices> pieces(const Layer& layer, int rank) const;

 private:
  [[nodiscard]] Slice of_kv_heads(std::int64_t extent, int rank) const;
  [[nodiscard]] Slice of_inner(const Layer& layer, std::int64_t extent, int rank) const;

  int ranks_;
  std::int64_t heads_;
  std::int64_t kv_heads_;
};

}  // namespace blockjit::model
