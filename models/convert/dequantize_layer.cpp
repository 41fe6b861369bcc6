#include <algorithm>
#include <cmath>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "models/checkpoint/matrix_reader.hpp"
#include "models/convert/layer_jobs.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::StoredLayer;

bool has_f16_infinity(const TensorView& dense) {
  const std::span halves(static_cast<const std::uint16_t*>(dense.data()),
                         dense.shape()[0] * dense.shape()[1]);
  return std::ranges::count_if(halves,
                               [](std::uint16_t half) { return (half & 0x7FFF) == 0x7C00; }) != 0;
}

/// One matrix's way from its codes to the output.
struct Route {
  const checkpoint::StoredTensor* source;
  checkpoint::MatrixReader reader;
  FileMatrix out;
  bool transposes;  ///< Whether the output is [k,n].
  std::optional<float> global_scale;
  bool encodes;  ///< Whether that is an encode scale.

  void run(const DequantizeKernel& kernel, const Tile& tile, Scratch& scratch) const {
    const Tile out_tile = transposes ? tile.transposed() : tile;
    const TensorView dense = out.room(out_tile, scratch.plain);
    DequantizeArgs args{.in = {reader.codes(tile, scratch.codes, scratch.as_stored),
                               reader.scales(tile, scratch.scales, scratch.as_stored)},
                        .out = dense,
                        .executor = &Executor::this_thread()};
    if (transposes) {
      args.out = {scratch.plain.take(out.bytes(tile)).data(),
                  out.type,
                  {tile.height(), tile.width()},
                  {1, tile.height()}};
    }
    if (global_scale) (encodes ? args.encode_scale : args.decode_scale) = {&*global_scale, f32, {}};
    kernel(args);
    if (out.type == f16 && has_f16_infinity(dense)) reject_f16_overflow(*source);
    out.write(out_tile, dense);
  }
};

std::optional<float> global_scale_of(const StoredLayer& layer, std::int64_t matrix) {
  if (layer.global_scale == nullptr) return std::nullopt;
  const float value = layer.global_scale->scalar(matrix);
  if (std::isnan(value) || std::isinf(layer.family->encodes ? 1 / value : value)) {
    fail(ErrorCode::bad_file, "{} is {}, which would leave no weight finite",
         layer.global_scale->where(), value);
  }
  return value;
}

/// A layer whose output has the same bytes, and takes less work.
StoredLayer simplified(StoredLayer layer) {
  const Format& format = layer.format;
  if (format.element() != e4m3 || format.block_rows() != format.block_cols()) return layer;
  // Square blocks do not care which side is k, so there is no need to transpose twice.
  if (layer.arrangement.transposed) layer.transpose();
  // With one scale, a convolution's weight need not be taken for a great many tiny matrices.
  const bool has_one_scale = layer.scales == nullptr || layer.scales->elements() == 1;
  if (has_one_scale && layer.shape.size() > 3 && layer.matrices() != 0) {
    layer.shape = {layer.shape[0], layer.codes->elements() / layer.shape[0]};
    layer.format = fp8_tensor.with_scale_type(format.scale_type());
  }
  return layer;
}

}  // namespace

void reject_f16_overflow(const checkpoint::StoredTensor& tensor) {
  fail(ErrorCode::invalid_argument,
       "convert: {} has a weight that is too large for f16, whose largest is 65504. Convert to "
       "bf16 or f32",
       tensor.where());
}

void dequantize_layer(Workshop& shop, const Item& item, const checkpoint::NamedFile& out) {
  const DType to = item.to.element();
  const StoredLayer layer = simplified(*item.layer);
  const bool transposes = layer.is_plain_transposed();
  for (std::int64_t matrix = 0; matrix < layer.matrices(); ++matrix) {
    const std::int64_t offset =
        item.outputs[0].offset + bytes_of(to, matrix * layer.n() * layer.k());
    const Route route{
        .source = layer.codes,
        .reader = {layer, matrix,
                   [&](const checkpoint::StoredTensor& tensor) { return shop.file_of(tensor); }},
        .out = {out, offset, to, transposes ? layer.n() : layer.k()},
        .transposes = transposes,
        .global_scale = global_scale_of(layer, matrix),
        .encodes = layer.family->encodes};
    each_tile(layer.n(), layer.k(), layer.format, transposes ? Cut::columns : Cut::rows,
              [&](const Tile& tile) {
                const DequantizeKernel kernel =
                    shop.kernel(DequantizeSpec{.k = tile.width(), .in = layer.format, .out = to});
                shop.jobs.add(route.out.bytes(tile), [route, kernel, tile](Scratch& scratch) {
                  route.run(kernel, tile, scratch);
                });
              });
  }
}

}  // namespace blockjit::conversion
