#include <algorithm>
#include <cmath>
#include <mutex>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "models/checkpoint/widen.hpp"
#include "models/convert/source_matrix.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::StoredLayer;

/// Calls `body(index, values)` for each row of a dense view, in f32.
template <typename Body>
void each_row(const TensorView& plain, Scratch& scratch, const Body& body) {
  const std::int64_t width = plain.shape()[1];
  scratch.row.resize(width);
  for (std::int64_t row = 0; row < plain.shape()[0]; ++row) {
    const auto* const start = static_cast<const std::byte*>(plain.data());
    checkpoint::widen(plain.dtype(), start + bytes_of(plain.dtype(), row * width), scratch.row);
    body(row, scratch.row);
  }
}

struct Squares {
  double difference = 0;
  double source = 0;
};

struct Kernels {
  QuantizeKernel quantize;
  DequantizeKernel restore;
};

/// Where the codes or the scales of one matrix are written.
struct Place {
  FileMatrix matrix;  ///< As [n,k].
  std::int64_t rows;
  bool transposes;

  void write(const Tile& tile, const TensorView& dense, Scratch& scratch) const {
    if (!transposes) {
      matrix.write(tile, dense);
      return;
    }
    const TensorView moved = transpose(dense, scratch.as_stored);
    const std::int64_t first = bytes_of(matrix.type, tile.cols.begin) / byte_size(matrix.type);
    FileMatrix{matrix.file, matrix.offset, moved.dtype(), rows}.write(
        {{first, first + moved.shape()[0]}, tile.rows}, moved);
  }
};

/// One matrix's way from its values to the output.
struct Route {
  Place codes;
  Place scales;
  float encode_scale = 1;

  Squares run(const Kernels& kernels, const Tile& tile, const TensorView& in,
              Scratch& scratch) const {
    const Format& format = kernels.quantize.spec().out;
    const TensorView global =
        has_global_scale(format) ? TensorView(&encode_scale, f32, {}) : TensorView();
    const Operand out{codes.matrix.room(tile, scratch.codes),
                      scales.matrix.room(tile.scales(format), scratch.scales)};
    Executor* const here = &Executor::this_thread();
    kernels.quantize({.in = in, .out = out, .encode_scale = global, .executor = here});
    codes.write(tile, out.values(), scratch);
    scales.write(tile.scales(format), out.scales(), scratch);

    auto* const restored = reinterpret_cast<float*>(
        scratch.restored.take(bytes_of(f32, tile.height() * tile.width())).data());
    kernels.restore(
        {.in = out, .out = {restored, f32, in.shape()}, .encode_scale = global, .executor = here});
    Squares squares;
    each_row(in, scratch, [&](std::int64_t row, const std::vector<float>& values) {
      const float* const theirs = restored + row * tile.width();
      double difference = 0;
      double source = 0;
#pragma omp simd reduction(+ : difference, source)
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double value = values[i];
        difference += (theirs[i] - value) * (theirs[i] - value);
        source += value * value;
      }
      squares.difference += difference;
      squares.source += source;
    });
    return squares;
  }
};

/// The offset in the file of one matrix's codes (part 0), scales (1) or global scale (2).
std::int64_t offset_of(const Item& item, std::int64_t matrix, std::int64_t part) {
  const std::int64_t matrices = item.layer->matrices();
  if (item.is_unstacked)
    return item.outputs[std::ssize(item.outputs) / matrices * matrix + part].offset;
  const PlannedTensor& tensor = item.outputs[part];
  return tensor.offset + tensor.bytes / matrices * matrix;
}

}  // namespace

std::vector<float> shared_encode_scales(Workshop& shop,
                                        const std::vector<const StoredLayer*>& layers,
                                        std::int64_t experts) {
  std::mutex mutex;
  std::vector<std::int32_t> largest(experts);  // The bits of a magnitude order as it does.
  for (const StoredLayer* layer : layers) {
    for (std::int64_t matrix = 0; matrix < layer->matrices(); ++matrix) {
      std::int32_t* const of_expert = &largest[matrix * experts / layer->matrices()];
      const auto survey = [&](const Tile& /*tile*/, const SourceMatrix::Reader& read) {
        shop.jobs.add(0, [&mutex, read, of_expert](Scratch& scratch) {
          std::int32_t own = 0;
          each_row(read(scratch), scratch,
                   [&](std::int64_t /*row*/, const std::vector<float>& values) {
                     for (const float value : values)
                       own = std::max(own, std::bit_cast<std::int32_t>(value) & 0x7FFFFFFF);
                   });
          const std::scoped_lock lock(mutex);
          *of_expert = std::max(*of_expert, own);
        });
      };
      SourceMatrix(shop, *layer, matrix).each_tile(nvfp4, survey);
    }
  }
  shop.jobs.finish();
  std::vector<float> scales(experts);
  std::ranges::transform(largest, scales.begin(), [](std::int32_t bits) {
    // A layer that is not finite is rejected when it is quantized.
    const auto amax = std::bit_cast<float>(bits);
    return amax == 0 || !std::isfinite(amax) ? 1 : std::min(2688 / amax, 0x1p118F);
  });
  return scales;
}

double quantize_layer(Workshop& shop, const Item& item, std::span<const float> encode_scales,
                      const checkpoint::NamedFile& out) {
  const StoredLayer& layer = *item.layer;
  const Format& to = item.to;
  const ScaleGrid grid(to, layer.n(), layer.k());
  std::mutex mutex;
  Squares total;
  for (std::int64_t matrix = 0; matrix < layer.matrices(); ++matrix) {
    const Route route{
        .codes = {{out, offset_of(item, matrix, 0), to.element(), layer.k()},
                  layer.n(),
                  item.transposes},
        .scales = {{out, offset_of(item, matrix, 1), to.scale_type(), grid.cols},
                   grid.rows,
                   item.transposes},
        .encode_scale =
            encode_scales.empty() ? 1 : encode_scales[matrix * item.experts / layer.matrices()]};
    const SourceMatrix source(shop, layer, matrix);
    source.each_tile(to, [&](const Tile& tile, const SourceMatrix::Reader& read) {
      const Kernels kernels{
          shop.kernel(QuantizeSpec{.k = tile.width(), .in = source.type(), .out = to}),
          shop.kernel(DequantizeSpec{.k = tile.width(), .in = to, .out = f32})};
      const std::int64_t bytes =
          route.codes.matrix.bytes(tile) + route.scales.matrix.bytes(tile.scales(to));
      shop.jobs.add(bytes, [&, route, kernels, tile, read](Scratch& scratch) {
        const Squares own = route.run(kernels, tile, read(scratch), scratch);
        const std::scoped_lock lock(mutex);
        total.difference += own.difference;
        total.source += own.source;
      });
    });
    if (!has_global_scale(to)) continue;
    const float stored = item.encodes ? route.encode_scale : 1 / route.encode_scale;
    shop.jobs.add(sizeof stored, [&, stored, matrix](Scratch& /*scratch*/) {
      out.write(offset_of(item, matrix, 2), std::as_bytes(std::span(&stored, 1)));
    });
  }
  shop.jobs.finish();
  if (!std::isfinite(total.source)) {
    fail(ErrorCode::bad_file, "{} has a NaN or an infinity. To leave it as it is, pass --skip",
         layer.codes->where());
  }
  const double error = total.difference == 0 ? 0 : std::sqrt(total.difference / total.source);
  if (has_global_scale(to) && error > kErrorOfLostScales) {
    fail(ErrorCode::unsupported,
         "{} would have a relative error of {:.2f}, as it is far smaller than a layer that shares "
         "its global scale. To leave it as it is, pass --skip",
         layer.codes->where(), error);
  }
  return error;
}

}  // namespace blockjit::conversion
