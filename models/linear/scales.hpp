#pragma once

#include <optional>
#include <span>

#include "models/linear/part.hpp"
#include "models/linear/store.hpp"

namespace blockjit::linear {

struct Slices {
  Slice n;
  Slice k;
};

/// A part's own scales for its slices, unless a slice cuts across their blocks or their tiles.
std::optional<TensorView> scales_in_place(const Part& part);

/// For slices of matrices, one above another: their format with the largest blocks that each lie in
/// one block of one matrix, and with row-major scales.
Format common_format(const Format& format, std::span<const Slices> pieces);
Format common_format(std::span<const Part> parts);

/// Their scales in that format. A scale is repeated for each block that lies in its own.
Staged common_scales(std::span<const Part> parts);

}  // namespace blockjit::linear
