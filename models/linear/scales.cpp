#include "models/linear/scales.hpp"

#include <cstring>
#include <numeric>

#include "codegen/sizes.hpp"
#include "models/linear/views.hpp"
#include "runtime/cuda/host_copy.hpp"

namespace blockjit::linear {
namespace {

/// Finds the largest block that has a boundary wherever some slices need one.
class Grain {
 public:
  explicit Grain(std::int64_t block)
      : block_(block), divisor_(block == Format::kWhole ? 0 : block) {}

  /// A slice that lands at `offset`.
  void add(const Slice& slice, std::int64_t offset) {
    divisor_ = std::gcd(divisor_, offset);
    const std::int64_t first_boundary = block_ - slice.begin % block_;
    if (first_boundary < length(slice)) divisor_ = std::gcd(divisor_, first_boundary);
  }

  [[nodiscard]] std::int64_t block() const { return divisor_ == 0 ? block_ : divisor_; }

 private:
  std::int64_t block_;
  std::int64_t divisor_;
};

}  // namespace

Format common_format(const Format& format, std::span<const Slices> pieces) {
  Grain rows(format.block_rows());
  Grain cols(format.block_cols());
  std::int64_t offset = 0;
  for (const auto& [n, k] : pieces) {
    rows.add(n, offset);
    cols.add(k, 0);
    offset += length(n);
  }
  return {format.element(), rows.block(), cols.block(), format.scale_type()};
}

Format common_format(std::span<const Part> parts) {
  std::vector<Slices> pieces;
  for (const Part& part : parts) pieces.push_back({part.n, part.k});
  return common_format(parts.front().format, pieces);
}

Format finer_format(const Format& first, const Format& second) {
  const auto finer = [](std::int64_t one, std::int64_t other) {
    if (one == Format::kWhole || other == Format::kWhole) return std::min(one, other);
    return std::gcd(one, other);
  };
  return {first.element(), finer(first.block_rows(), second.block_rows()),
          finer(first.block_cols(), second.block_cols()), first.scale_type()};
}

std::optional<TensorView> scales_in_place(const Part& part) {
  const Format& format = part.format;
  if (common_format({&part, 1}).with_layout(format.layout()) != format) return std::nullopt;
  const ScaleGrid grid(format, length(part.n), length(part.k));
  const std::int64_t r = part.n.begin / format.block_rows();
  const std::int64_t c = part.k.begin / format.block_cols();
  if (grid.swizzled()) {
    if (r % grid.tile_rows != 0 || length(part.k) != part.whole_k) return std::nullopt;
    return view_at(part.scales, grid.swizzled_offset(r, 0), {grid.size()}, {});
  }
  const Dims& strides = part.scales.strides();
  return view_at(part.scales, r * strides[0] + c * strides[1], {grid.rows, grid.cols}, strides);
}

Staged common_scales(std::span<const Part> parts, const Format& format) {
  const ScaleGrid grid(format, total_n(parts), length(parts.front().k));
  const int size = byte_size(format.scale_type());
  Staged staged(format.scale_type(), {grid.rows, grid.cols});
  std::int64_t next_row = 0;
  for (const Part& part : parts) {
    const cuda::HostCopy scales(part.scales);
    const ScaleGrid stored(part.format, 1, part.whole_k);
    const Dims& strides = part.scales.strides();
    std::vector<std::int64_t> stored_cols(grid.cols);
    for (std::int64_t col = 0; col < grid.cols; ++col) {
      stored_cols[col] = (part.k.begin + col * format.block_cols()) / part.format.block_cols();
    }
    for (std::int64_t row = 0; row < ceil_div(length(part.n), format.block_rows()); ++row) {
      const std::int64_t r = (part.n.begin + row * format.block_rows()) / part.format.block_rows();
      std::byte* to = staged.row(next_row++);
      for (const std::int64_t c : stored_cols) {
        const std::int64_t offset =
            stored.swizzled() ? stored.swizzled_offset(r, c) : r * strides[0] + c * strides[1];
        std::memcpy(to, scales.at(offset), size);
        to += size;
      }
    }
  }
  return staged;
}

}  // namespace blockjit::linear
