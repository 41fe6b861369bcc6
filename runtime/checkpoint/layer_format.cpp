#include "runtime/checkpoint/layer_format.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "runtime/checkpoint/safetensors_header.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr ErrorCode kCode = ErrorCode::bad_file;
constexpr std::int64_t kUsualBlock = 128;

/// The extents of the layer's stack, and then these.
Shape stacked(const StoredLayer& layer, std::initializer_list<std::int64_t> extents) {
  Shape shape(layer.shape.begin(), layer.shape.end() - 2);
  shape.insert(shape.end(), extents);
  return shape;
}

bool has_grid(const StoredLayer& layer, const Format& format) {
  const ScaleGrid grid(format, layer.n(), layer.k());
  const Shape& stored = layer.scales->header.shape;
  // The second is ModelOpt's.
  return stored == grid_of(layer, format) || stored == stacked(layer, {grid.rows, 1, grid.cols, 1});
}

[[noreturn]] void reject_grid(const StoredLayer& layer, const Format& format, const char* advice) {
  fail(kCode, "{} has shape {}, but a weight {} in {} needs {}{}", layer.scales->where(),
       layer.scales->header.shape, layer.shape, to_string(format), grid_of(layer, format), advice);
}

Format fp8_format(const StoredLayer& layer, const Fp8Blocks& blocks) {
  std::vector<Format> fitting = blocks.formats;
  std::erase_if(fitting, [&](const Format& format) { return !has_grid(layer, format); });
  const ScaleGrid grid(fitting.empty() ? fp8_row : fitting.front(), layer.n(), layer.k());
  for (const Format& other : fitting) {
    if ((grid.rows > 1 && other.block_rows() != fitting.front().block_rows()) ||
        (grid.cols > 1 && other.block_cols() != fitting.front().block_cols())) {
      fail(ErrorCode::unsupported, "{} fits both {} and {}, which the config names",
           layer.scales->where(), to_string(fitting.front()), to_string(other));
    }
  }
  if (!fitting.empty()) return fitting.front();

  const Shape& stored = layer.scales->header.shape;
  if (has_grid(layer, fp8_row) || stored == stacked(layer, {layer.n()})) return fp8_row;
  const bool is_one_each = layer.is_stack() && is_scalar_of(layer, *layer.scales);
  if (stored.empty() || stored == Shape{1} || is_one_each) return fp8_tensor;
  reject_grid(layer, blocks.formats.front(),
              blocks.are_from_config ? ", by the config"
                                     : ". No config gives the block: say it with --block-size");
}

Shape shape_in_elements(const StoredLayer& layer) {
  const SafetensorsFile::Tensor& codes = layer.codes->header;
  Shape shape = codes.shape;
  if (layer.family->is_gpt_oss) {
    if (shape.size() < 3 || shape.back() != mxfp4.block_cols() / 2 || !holds_bytes(codes)) {
      fail(kCode, "{} is {} {}, but must be U8 [experts, n, k / 32, 16]", layer.codes->where(),
           codes.dtype, shape);
    }
    shape.pop_back();
  }
  if (shape.size() < 2 || layer.codes->elements() == 0) {
    fail(kCode, "{} has scales and the shape {}, but must be a matrix that is not empty",
         layer.codes->where(), codes.shape);
  }
  if (holds_bytes(codes)) shape.back() *= layer.family->is_gpt_oss ? mxfp4.block_cols() : 2;
  return shape;
}

}  // namespace

Shape grid_of(const StoredLayer& layer, const Format& format) {
  const ScaleGrid grid(format, layer.n(), layer.k());
  return stacked(layer, {grid.rows, grid.cols});
}

Fp8Blocks::Fp8Blocks(const Config& config, const CheckpointOptions& options)
    : formats(config.blocks()), are_from_config(!formats.empty()) {
  const std::int64_t side = options.block_size.value_or(kUsualBlock);
  if (side < 1 || side > kMaxK) {
    fail(ErrorCode::invalid_argument, "the block size is {}, but must be from 1 to {}", side,
         kMaxK);
  }
  if (!are_from_config) formats.push_back(fp8_block(side, side));
  if (options.block_size && std::ranges::count(formats, fp8_block(side, side)) == 0) {
    fail(ErrorCode::invalid_argument, "the block size is given as {}, but the config says {}x{}",
         side, formats.front().block_rows(), formats.front().block_cols());
  }
}

void read_format(StoredLayer& layer, const Fp8Blocks& blocks) {
  const SafetensorsFile::Tensor& codes = layer.codes->header;
  const SafetensorsFile::Tensor& scales = layer.scales->header;
  const DType scale_type = scales.dtype == "U8" ? e8m0 : dtype_named(scales.dtype).value_or(e2m1);
  const bool is_fp8 = dtype_named(codes.dtype) == e4m3;
  if (scale_type != e8m0 && !(is_fp8 ? is_float(scale_type) : scale_type == e4m3)) {
    fail(ErrorCode::unsupported, "{} is {} with {} scales, which is neither FP8 nor FP4",
         layer.codes->where(), codes.dtype, scales.dtype);
  }
  layer.shape = shape_in_elements(layer);
  if (is_fp8) {
    layer.format = fp8_format(layer, blocks).with_scale_type(scale_type);
    return;
  }
  layer.format = scale_type == e4m3 ? nvfp4 : mxfp4;
  if (layer.k() % layer.format.block_cols() != 0) {
    fail(kCode, "{} has rows of {} elements, but {} needs a multiple of {}", layer.codes->where(),
         layer.k(), to_string(layer.format), layer.format.block_cols());
  }
  if (!has_grid(layer, layer.format)) reject_grid(layer, layer.format, "");
}

bool is_scalar_of(const StoredLayer& layer, const StoredTensor& tensor) {
  if (!is_float(dtype_named(tensor.header.dtype).value_or(e2m1))) return false;
  const Shape& shape = tensor.header.shape;
  return tensor.elements() == 1 || shape == stacked(layer, {}) || shape == stacked(layer, {1}) ||
         shape == stacked(layer, {1, 1});
}

}  // namespace blockjit::checkpoint
