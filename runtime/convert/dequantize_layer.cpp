#include <algorithm>
#include <cmath>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "runtime/convert/layer_jobs.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::StoredLayer;

std::int64_t f16_infinities(const TensorView& dense) {
  const std::span halves(static_cast<const std::uint16_t*>(dense.data()),
                         dense.shape()[0] * dense.shape()[1]);
  return std::ranges::count_if(halves,
                               [](std::uint16_t half) { return (half & 0x7FFF) == 0x7C00; });
}

/// One matrix's way from its codes to the output.
struct Route {
  FileMatrix codes;
  std::optional<FileMatrix> scales{};
  FileMatrix out;
  float global_scale = 1;

  /// Returns how many values overflowed f16.
  std::int64_t run(const StoredLayer& layer, const DequantizeKernel& kernel, const Tile& tile,
                   Scratch& scratch) const {
    constexpr float kOne = 1;
    const bool transposes = layer.family->is_gpt_oss;
    const Tile out_tile = transposes ? tile.transposed() : tile;
    const TensorView dense = out.room(out_tile, scratch.plain);
    DequantizeArgs args{.in = {codes.read(tile, scratch.codes),
                               scales ? scales->read(tile.scales(layer.format), scratch.scales)
                                      : TensorView(&kOne, f32, {})},
                        .out = dense,
                        .executor = &Executor::this_thread()};
    if (transposes) {
      args.out = {scratch.plain.take(out.bytes(tile)).data(),
                  out.type,
                  {tile.height(), tile.width()},
                  {1, tile.height()}};
    }
    if (layer.global_scale != nullptr) {
      (layer.family->encodes ? args.encode_scale : args.decode_scale) = {&global_scale, f32, {}};
    }
    kernel(args);
    out.write(out_tile, dense);
    return out.type == f16 ? f16_infinities(dense) : 0;
  }
};

float global_scale_of(const StoredLayer& layer, std::int64_t matrix) {
  if (layer.global_scale == nullptr) return 1;
  const float value = layer.global_scale->scalar(matrix);
  if (std::isnan(value) || std::isinf(layer.family->encodes ? 1 / value : value)) {
    fail(ErrorCode::bad_file, "{} is {}, which would leave no weight finite",
         layer.global_scale->where(), value);
  }
  return value;
}

}  // namespace

void dequantize_layer(Workshop& shop, const Item& item, DType to,
                      const checkpoint::NamedFile& out) {
  const StoredLayer& layer = *item.layer;
  const bool transposes = layer.family->is_gpt_oss;
  for (std::int64_t matrix = 0; matrix < layer.matrices(); ++matrix) {
    const std::int64_t offset =
        item.outputs[0].offset + bytes_of(to, matrix * layer.n() * layer.k());
    Route route{.codes = shop.weight_of(layer, matrix),
                .out = {out, offset, to, transposes ? layer.n() : layer.k()},
                .global_scale = global_scale_of(layer, matrix)};
    if (layer.scales != nullptr) {
      route.scales = {shop.file_of(*layer.scales),
                      layer.scales->header.offset + layer.scales_offset(matrix),
                      layer.format.scale_type(), ScaleGrid(layer.format, 1, layer.k()).cols};
    }
    each_tile(layer.n(), layer.k(), layer.format, transposes ? Cut::columns : Cut::rows,
              [&](const Tile& tile) {
                const DequantizeKernel kernel =
                    shop.kernel(DequantizeSpec{.k = tile.width(), .in = layer.format, .out = to});
                shop.jobs.add(route.out.bytes(tile),
                              [route, &layer, &shop, kernel, tile](Scratch& scratch) {
                                shop.overflows += route.run(layer, kernel, tile, scratch);
                              });
              });
  }
}

}  // namespace blockjit::conversion
