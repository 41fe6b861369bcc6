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

/// The format with the largest blocks that lie in the blocks of both.
Format finer_format(const Format& first, const Format& second);

/// Their scales in that format, or in one whose blocks divide its blocks. A scale is repeated for
/// each block that lies in its own.
Staged common_scales(std::span<const Part> parts, const Format& format);

}  // namespace blockjit::linear
