#include "models/checkpoint/matrix_reader.hpp"

#include <cstring>

#include "codegen/sizes.hpp"

namespace blockjit::checkpoint {
namespace {

const std::byte* bytes_in(const TensorView& view) {
  return static_cast<const std::byte*>(view.data());
}

/// Fills `out` with the scales of `wanted`. Scale (row, col) is element `place(row, col)` of
/// `read`.
template <typename Place>
TensorView gather(const TensorView& read, const Tile& wanted, Buffer& out, const Place& place) {
  const int size = byte_size(read.dtype());
  std::byte* const dense = out.take(wanted.height() * wanted.width() * size).data();
  std::byte* next = dense;
  for (std::int64_t row = wanted.rows.begin; row < wanted.rows.end; ++row) {
    for (std::int64_t col = wanted.cols.begin; col < wanted.cols.end; ++col, next += size) {
      std::memcpy(next, bytes_in(read) + place(row, col) * size, size);
    }
  }
  return {dense, read.dtype(), {wanted.height(), wanted.width()}};
}

}  // namespace

MatrixReader::MatrixReader(const StoredLayer& layer, std::int64_t matrix, const Opener& open)
    : format_(layer.format),
      n_(layer.n()),
      k_(layer.k()),
      arrangement_(layer.arrangement),
      codes_{open(*layer.codes), layer.codes->header.offset + layer.codes_offset(matrix),
             format_.element(), k_} {
  if (arrangement_.transposed) {
    if (is_fp4(codes_.type)) codes_.type = e4m3;  // Whole bytes move, so FP4's pairs stay together.
    codes_.cols = n_;
  }
  if (layer.scales == nullptr) return;
  const ScaleGrid grid(format_, n_, k_);
  scales_ = {open(*layer.scales), layer.scales->header.offset + layer.scales_offset(matrix),
             format_.scale_type(), arrangement_.transposed ? grid.rows : grid.cols};
  if (arrangement_.swizzled_scales) scales_->cols = grid.padded_cols();
}

TensorView MatrixReader::codes(const Tile& tile, Buffer& out, Buffer& spare) const {
  const DType type = format_.element();
  const std::int64_t row_bytes = bytes_of(type, tile.width());
  const std::span<std::byte> dense = out.take(tile.height() * row_bytes);
  if (arrangement_.transposed) {
    const std::int64_t per_row = is_fp4(type) ? 2 : 1;
    const Tile stored{{tile.cols.begin / per_row, tile.cols.end / per_row}, tile.rows};
    static_cast<void>(transpose(codes_.read(stored, spare), out));
  } else {
    static_cast<void>(codes_.read(tile, out));
  }
  if (arrangement_.swapped_nibbles) {
    for (std::byte& pair : dense) pair = pair << 4 | pair >> 4;
  }
  return {dense.data(), type, {tile.height(), tile.width()}};
}

TensorView MatrixReader::scales(const Tile& tile, Buffer& out, Buffer& spare) const {
  static constexpr float kOne = 1;
  if (!scales_) return {&kOne, f32, {1, 1}};
  const Tile wanted = tile.scales(format_);
  if (arrangement_.transposed) {
    return gather(scales_->read(wanted.transposed(), spare), wanted, out,
                  [&](std::int64_t row, std::int64_t col) {
                    return (col - wanted.cols.begin) * wanted.height() + row - wanted.rows.begin;
                  });
  }
  if (arrangement_.swizzled_scales) {
    // Swizzling keeps each scale within its band of 128 rows.
    const ScaleGrid grid(format_.with_layout(ScaleLayout::swizzled), n_, k_);
    const Slice bands{wanted.rows.begin / grid.tile_rows * grid.tile_rows,
                      round_up(wanted.rows.end, grid.tile_rows)};
    return gather(scales_->read({bands, {0, grid.padded_cols()}}, spare), wanted, out,
                  [&](std::int64_t row, std::int64_t col) {
                    return grid.swizzled_offset(row - bands.begin, col);
                  });
  }
  if (const std::int64_t slice = arrangement_.slice_rows; slice != 0) {
    const auto stored_row = [&](std::int64_t row) {
      const std::int64_t first = row * format_.block_rows();
      const std::int64_t block = arrangement_.stored_block_rows;
      return first / slice * ceil_div(slice, block) + first % slice / block;
    };
    const Slice rows{stored_row(wanted.rows.begin), stored_row(wanted.rows.end - 1) + 1};
    return gather(scales_->read({rows, wanted.cols}, spare), wanted, out,
                  [&](std::int64_t row, std::int64_t col) {
                    return (stored_row(row) - rows.begin) * wanted.width() + col -
                           wanted.cols.begin;
                  });
  }
  return scales_->read(wanted, out);
}

}  // namespace blockjit::checkpoint
