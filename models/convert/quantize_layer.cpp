#include <algorithm>
#include <cmath>
#include <mutex>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "models/checkpoint/widen.hpp"
#include "models/convert/layer_jobs.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::StoredLayer;

/// NVFP4's rounding gives at most about 0.2. More means that block scales have underflowed.
constexpr double kErrorOfLostScales = 0.3;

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

/// One matrix's way from its values to the output.
struct Route {
  FileMatrix plain;
  FileMatrix codes;
  FileMatrix scales;
  float encode_scale = 1;

  Squares run(const Kernels& kernels, const Tile& tile, Scratch& scratch) const {
    const Format& format = kernels.quantize.spec().out;
    const TensorView global =
        has_global_scale(format) ? TensorView(&encode_scale, f32, {}) : TensorView();
    const TensorView in = plain.read(tile, scratch.plain);
    const Operand out{codes.room(tile, scratch.codes),
                      scales.room(tile.scales(format), scratch.scales)};
    Executor* const here = &Executor::this_thread();
    kernels.quantize({.in = in, .out = out, .encode_scale = global, .executor = here});
    codes.write(tile, out.values());
    scales.write(tile.scales(format), out.scales());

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

}  // namespace

float shared_encode_scale(Workshop& shop, const std::vector<const StoredLayer*>& layers) {
  std::mutex mutex;
  std::int32_t largest = 0;  // The bits of a magnitude order as it does.
  for (const StoredLayer* layer : layers) {
    const FileMatrix plain = shop.weight_of(*layer, 0);
    each_tile(layer->n(), layer->k(), nvfp4, Cut::rows, [&](const Tile& tile) {
      shop.jobs.add(0, [&, plain, tile](Scratch& scratch) {
        std::int32_t own = 0;
        each_row(plain.read(tile, scratch.plain), scratch,
                 [&](std::int64_t /*row*/, const std::vector<float>& values) {
                   for (const float value : values)
                     own = std::max(own, std::bit_cast<std::int32_t>(value) & 0x7FFFFFFF);
                 });
        const std::scoped_lock lock(mutex);
        largest = std::max(largest, own);
      });
    });
  }
  shop.jobs.finish();
  // A layer that is not finite is rejected when it is quantized.
  const auto amax = std::bit_cast<float>(largest);
  return amax == 0 || !std::isfinite(amax) ? 1 : std::min(2688 / amax, 0x1p118F);
}

double quantize_layer(Workshop& shop, const Item& item, const Format& to, float encode_scale,
                      const checkpoint::NamedFile& out) {
  const StoredLayer& layer = *item.layer;
  const ScaleGrid grid(to, layer.n(), layer.k());
  const bool is_unstacked = std::ssize(item.outputs) == 2 * layer.matrices();
  std::mutex mutex;
  Squares total;
  for (std::int64_t matrix = 0; matrix < layer.matrices(); ++matrix) {
    const auto place = [&](std::size_t part, DType type, std::int64_t cols) {
      if (is_unstacked) return FileMatrix{out, item.outputs[2 * matrix + part].offset, type, cols};
      const PlannedTensor& tensor = item.outputs[part];
      return FileMatrix{out, tensor.offset + tensor.bytes / layer.matrices() * matrix, type, cols};
    };
    const Route route{.plain = shop.weight_of(layer, matrix),
                      .codes = place(0, to.element(), layer.k()),
                      .scales = place(1, to.scale_type(), grid.cols),
                      .encode_scale = encode_scale};
    each_tile(layer.n(), layer.k(), to, Cut::whole_blocks, [&](const Tile& tile) {
      const Kernels kernels{
          shop.kernel(QuantizeSpec{.k = tile.width(), .in = layer.format.element(), .out = to}),
          shop.kernel(DequantizeSpec{.k = tile.width(), .in = to, .out = f32})};
      const std::int64_t bytes = route.codes.bytes(tile) + route.scales.bytes(tile.scales(to));
      shop.jobs.add(bytes, [&, route, kernels, tile](Scratch& scratch) {
        const Squares own = route.run(kernels, tile, scratch);
        const std::scoped_lock lock(mutex);
        total.difference += own.difference;
        total.source += own.source;
      });
    });
  }
  if (has_global_scale(to)) {
    shop.jobs.add(sizeof encode_scale, [&](Scratch& /*scratch*/) {
      const float stored = item.encodes ? encode_scale : 1 / encode_scale;
      out.write(item.outputs[2].offset, std::as_bytes(std::span(&stored, 1)));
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
