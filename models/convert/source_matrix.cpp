#include "models/convert/source_matrix.hpp"

#include "codegen/sizes.hpp"
#include "models/checkpoint/matrix_reader.hpp"

namespace blockjit::conversion {

SourceMatrix::SourceMatrix(Workshop& shop, const checkpoint::StoredLayer& layer,
                           std::int64_t matrix)
    : shop_(shop), layer_(layer), matrix_(matrix), format_(layer.format) {}

void SourceMatrix::each_tile(const Format& to,
                             const std::function<void(const Tile&, const Reader&)>& body) const {
  // From FP8, `to` is FP4, whose blocks are one row high and lie inside the widest.
  const Format blocks = format_.scaled() ? fp8_block(format_.block_rows(), kWidestBlock) : to;
  Cut cut = format_.scaled() ? Cut::rows : Cut::whole_blocks;
  if (layer_.arrangement.transposed) cut = Cut::columns;
  conversion::each_tile(layer_.n(), layer_.k(), blocks, cut,
                        [&](const Tile& tile) { body(tile, reader_of(tile)); });
}

SourceMatrix::Reader SourceMatrix::reader_of(const Tile& tile) const {
  if (!format_.scaled()) {
    const bool is_transposed = layer_.arrangement.transposed;
    const FileMatrix stored{shop_.file_of(*layer_.codes),
                            layer_.codes->header.offset + layer_.codes_offset(matrix_), type(),
                            is_transposed ? layer_.n() : layer_.k()};
    return [stored, tile, is_transposed](Scratch& scratch) {
      if (!is_transposed) return stored.read(tile, scratch.plain);
      return transpose(stored.read(tile.transposed(), scratch.as_stored), scratch.plain);
    };
  }
  const checkpoint::MatrixReader reader(
      layer_, matrix_,
      [&](const checkpoint::StoredTensor& tensor) { return shop_.file_of(tensor); });
  const DequantizeKernel kernel =
      shop_.kernel(DequantizeSpec{.k = tile.width(), .in = format_, .out = f32});
  return [reader, kernel, tile](Scratch& scratch) {
    const Dims shape{tile.height(), tile.width()};
    const TensorView values(scratch.plain.take(bytes_of(f32, shape[0] * shape[1])).data(), f32,
                            shape);
    kernel({.in = {reader.codes(tile, scratch.codes, scratch.as_stored),
                   reader.scales(tile, scratch.scales, scratch.as_stored)},
            .out = values,
            .executor = &Executor::this_thread()});
    return values;
  };
}

}  // namespace blockjit::conversion
