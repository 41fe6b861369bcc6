#include "models/checkpoint/layer_format.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/conv1d.hpp"
#include "models/checkpoint/json_lookup.hpp"
#include "models/checkpoint/signs.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr ErrorCode kCode = ErrorCode::bad_file;
constexpr std::int64_t kUsualBlock = 128;
constexpr std::int64_t kModelOptPadding = 16;

/// Whether the scales are this format's grid, in the layer's order.
bool has_grid(const StoredLayer& layer, const Format& format) {
  ScaleGrid grid(format, layer.n(), layer.k());
  if (layer.arrangement.transposed) std::swap(grid.rows, grid.cols);
  const Shape& stored = layer.scales->header.shape;
  // The second is ModelOpt's.
  return stored == layer.stacked({grid.rows, grid.cols}) ||
         stored == layer.stacked({grid.rows, 1, grid.cols, 1});
}

bool has_swizzled_grid(const StoredLayer& layer, const Format& format) {
  const ScaleGrid grid(format.with_layout(ScaleLayout::swizzled), layer.n(), layer.k());
  const Shape& stored = layer.scales->header.shape;
  return stored == layer.stacked({grid.size() / grid.padded_cols(), grid.padded_cols()}) ||
         stored == layer.stacked({grid.size()});
}

[[noreturn]] void reject_grid(const StoredLayer& layer, const Format& format,
                              const std::string& advice) {
  const ScaleGrid grid(format, layer.n(), layer.k());
  const Shape needed = grid.swizzled()
                           ? layer.stacked({grid.size() / grid.padded_cols(), grid.padded_cols()})
                           : grid_of(layer, format);
  fail(kCode, "{} has shape {}, but a weight {} in {} needs {}{}", layer.scales->where(),
       layer.scales->header.shape, layer.shape, to_string(format), needed, advice);
}

/// Whether two formats give each element of the layer the same scale.
bool are_alike(const StoredLayer& layer, const Format& one, const Format& other) {
  return std::min(one.block_rows(), layer.n()) == std::min(other.block_rows(), layer.n()) &&
         std::min(one.block_cols(), layer.k()) == std::min(other.block_cols(), layer.k());
}

bool fits(const StoredLayer& layer, const Format& format) {
  const Shape& stored = layer.scales->header.shape;
  if (format == fp8_tensor) {
    return stored.empty() || stored == Shape{1} || is_scalar_of(layer, *layer.scales);
  }
  return has_grid(layer, format) || (format == fp8_row && stored == layer.stacked({layer.n()}));
}

std::optional<DType> scale_type_of(const StoredLayer& layer, const Declaration& said) {
  const std::string& dtype = layer.scales->header.dtype;
  if (dtype != "U8") return dtype_named(dtype);
  return said.format == nvfp4 ? e4m3 : e8m0;
}

/// ComfyUI pads a weight with zeros to whole blocks on both sides, and ModelOpt may pad the rows of
/// a single-file export. Only a bias or a marker shows the true size.
void drop_padding(StoredLayer& layer, const Declaration& said) {
  if (layer.is_stack()) return;
  const auto [n, k] = said.unpadded_shape.value_or(
      std::pair(layer.bias == nullptr ? layer.n() : layer.bias->elements(), layer.k()));
  if (n == layer.n() && k == layer.k()) return;
  if (k != layer.k() || round_up(n, layer.format.block_cols()) != layer.n()) {
    fail(ErrorCode::unsupported, "{} holds a weight {}, but by its bias or marker that is [{}, {}]",
         layer.codes->where(), layer.shape, n, k);
  }
  layer.shape.front() = n;
}

}  // namespace

FormatReader::FormatReader(const Shards& shards, const Config& config, const Markers& markers,
                           const CheckpointOptions& options)
    : shards_(shards),
      config_(config),
      markers_(markers),
      blocks_(markers.scheme().blocks),
      are_blocks_declared_(!blocks_.empty()) {
  const std::int64_t side = options.block_size.value_or(kUsualBlock);
  if (side < 1 || side > kMaxK) {
    fail(ErrorCode::invalid_argument, "the block size is {}, but must be from 1 to {}", side,
         kMaxK);
  }
  if (!are_blocks_declared_) blocks_.push_back(fp8_block(side, side));
  if (options.block_size && std::ranges::count(blocks_, fp8_block(side, side)) == 0) {
    fail(ErrorCode::invalid_argument, "the block size is given as {}, but the config says {}x{}",
         side, blocks_.front().block_rows(), blocks_.front().block_cols());
  }
}

void FormatReader::read_elements(const std::string& name, StoredLayer& layer) const {
  const Declaration said = markers_.of_layer(name);
  const TensorHeader& codes = layer.codes->header;
  const std::optional<DType> scale_type = scale_type_of(layer, said);
  const bool is_fp8 = dtype_named(codes.dtype) == e4m3;
  if (!scale_type ||
      (scale_type != e8m0 && !(is_fp8 ? is_float(*scale_type) : scale_type == e4m3))) {
    fail(ErrorCode::unsupported, "{} is {} with {} scales, which is neither FP8 nor FP4",
         layer.codes->where(), codes.dtype, layer.scales->header.dtype);
  }
  layer.format = scale_type == e4m3 ? nvfp4 : mxfp4;
  if (is_fp8) layer.format = fp8_tensor.with_scale_type(*scale_type);
  if (said.format && (is_fp8 ? said.format->element() != e4m3 : said.format != layer.format)) {
    fail(kCode, "{} is {} with {} scales, but {} says that it is {}", layer.codes->where(),
         codes.dtype, layer.scales->header.dtype, said.source, to_string(*said.format));
  }

  layer.shape = codes.shape;
  if (layer.family->is_gpt_oss) {
    if (codes.shape.size() < 3 || codes.shape.back() != mxfp4.block_cols() / 2 ||
        !holds_bytes(codes.dtype)) {
      fail(kCode, "{} is {} {}, but must be U8 [experts, n, k / 32, 16]", layer.codes->where(),
           codes.dtype, codes.shape);
    }
    layer.shape.pop_back();
  }
  if (layer.shape.size() < 2 || layer.codes->elements() == 0) {
    fail(kCode, "{} has scales and the shape {}, but must be a matrix that is not empty",
         layer.codes->where(), codes.shape);
  }
  if (!is_fp8) read_fp4(name, layer, said);
}

void FormatReader::read_fp4(const std::string& name, StoredLayer& layer,
                            const Declaration& said) const {
  const std::int64_t block = layer.format.block_cols();
  if (layer.family->is_gpt_oss) {
    layer.shape.back() *= block;
  } else if (holds_bytes(layer.codes->header.dtype)) {
    // The scales show which side is packed: it is the one that they have fewer of.
    const bool packs_rows =
        (layer.shape.size() == 3 || is_conv1d(name, shards_)) && 2 * layer.n() % block == 0 &&
        layer.scales->header.shape == layer.stacked({2 * layer.n() / block, layer.k()});
    if (packs_rows && !(said.swizzled_scales == true)) layer.transpose();
    layer.shape.back() *= 2;
  }
  if (layer.k() % block != 0) {
    fail(kCode, "{} has rows of {}, but {} needs a multiple of {}", layer.codes->where(),
         counted(layer.k(), "element"), to_string(layer.format), block);
  }
  if (layer.format == nvfp4 && !said.swapped_nibbles && markers_.doubts_nibbles()) {
    fail(ErrorCode::unsupported, "{} fits both ComfyUI's layout and ModelOpt's: {}",
         layer.codes->where(), markers_.doubt());
  }
  layer.arrangement.swapped_nibbles = said.swapped_nibbles.value_or(false);
  layer.arrangement.swizzled_scales = is_swizzled(layer, said);
}

bool FormatReader::is_swizzled(const StoredLayer& layer, const Declaration& said) const {
  const Format& format = layer.format;
  const bool fits_plain = has_grid(layer, format);
  const bool fits_swizzled = !layer.arrangement.transposed && has_swizzled_grid(layer, format);
  if (said.swizzled_scales == true) {
    if (fits_swizzled) return true;
    reject_grid(layer, format.with_layout(ScaleLayout::swizzled), ", by " + said.source);
  }
  constexpr const char* kAdvice =
      R"(Say which in a config.json beside it, as in {"quantization_config": )"
      R"({"checkpoint_weight_scale_layout": "swizzled"}}, or "linear")";
  const bool is_in_doubt = format == nvfp4 && !said.swizzled_scales && !markers_.doubt().empty();
  if (is_in_doubt && fits_swizzled) {
    // ModelOpt may pad row-major scales too, but only to a multiple of 16 columns.
    const std::int64_t padded = round_up(layer.k() / format.block_cols(), kModelOptPadding);
    if (!fits_plain && layer.scales->header.shape != layer.stacked({layer.n(), padded}))
      return true;
    fail(ErrorCode::unsupported, "{} fits both row-major and swizzled scales: {}. {}",
         layer.scales->where(), markers_.doubt(), kAdvice);
  }
  if (fits_plain) return false;
  reject_grid(layer, format,
              fits_swizzled ? ". Swizzled scales have that shape, but no "
                              "checkpoint_weight_scale_layout or marker says that they are"
                            : "");
}

void FormatReader::read_blocks(const std::string& name, StoredLayer& layer,
                               std::optional<bool> is_transposed) const {
  const Declaration said = markers_.of_layer(name);
  if (is_fp4(layer.format.element())) {
    layer.has_crosswise_blocks =
        is_transposed.value_or(layer.is_plain_transposed()) != layer.is_plain_transposed();
    if (layer.arrangement.swizzled_scales || !markers_.doubt().empty()) drop_padding(layer, said);
    return;
  }
  const DType scale_type = layer.format.scale_type();
  if (scale_type == e8m0 && said.swizzled_scales == true) {
    layer.format = mxfp8;
    layer.arrangement.swizzled_scales = is_swizzled(layer, said);
    drop_padding(layer, said);
    return;
  }
  if (read_slices(name, layer)) return;

  const bool can_transpose = layer.shape.size() == 3;
  const bool likelier = can_transpose && is_transposed.value_or(layer.family->transposes_stacks);
  std::optional<StoredLayer> found = fp8_in_order(layer, said, likelier);
  const std::optional<StoredLayer> other =
      can_transpose ? fp8_in_order(layer, said, !likelier) : std::nullopt;
  // One scale for each of n outputs fits a square matrix either way. A module's `weight` has
  // PyTorch's order, but a parameter of another name may have any.
  if (found && other && !is_transposed && layer.family->plain.empty() && found->format == fp8_row &&
      other->format == fp8_row && layer.n() > 1) {
    fail(ErrorCode::unsupported,
         "{} fits both the rows and the columns of its stack, and no other shape shows which are "
         "the outputs",
         layer.scales->where());
  }
  if (!found && other) {
    found = other;
    found->has_crosswise_blocks = is_transposed.has_value();
  }
  if (!found) {
    if (said.format) reject_grid(layer, *said.format, ", by " + said.source);
    reject_grid(layer, blocks_.front(),
                are_blocks_declared_ ? ", by the config"
                                     : ". No config gives the block: say it with --block-size");
  }
  layer = *found;
  layer.format = layer.format.with_scale_type(scale_type);
  // Only square blocks are the same for a matrix and its transpose.
  if (!layer.is_stack() && layer.format.block_rows() == layer.format.block_cols() &&
      is_conv1d(name, shards_)) {
    layer.transpose();
  }
}

std::optional<StoredLayer> FormatReader::fp8_in_order(StoredLayer layer, const Declaration& said,
                                                      bool transposed) const {
  if (transposed) layer.transpose();
  std::vector<Format> fitting =
      said.format ? std::vector{said.format->with_scale_type(f32)} : blocks_;
  std::erase_if(fitting, [&](const Format& format) { return !fits(layer, format); });
  for (const Format& format : fitting) {
    if (are_alike(layer, format, fitting.front())) continue;
    fail(ErrorCode::unsupported, "{} fits both {} and {}, which the config names",
         layer.scales->where(), to_string(fitting.front()), to_string(format));
  }
  // These two need no declaration, as the shape of the scales leaves no choice.
  for (const Format& format : {fp8_row, fp8_tensor}) {
    if (fitting.empty() && fits(layer, format)) fitting = {format};
  }
  if (fitting.empty()) return std::nullopt;
  layer.format = fitting.front();
  return layer;
}

bool FormatReader::read_slices(const std::string& name, StoredLayer& layer) const {
  const std::int64_t slices = slices_of(name, shards_, config_);
  // Other tools keep the order of the rows when they quantize this model, but use one grid.
  if (layer.family != &kDeepSeekV3) return false;
  if (slices == 1 || layer.is_stack() || layer.n() % slices != 0) return false;
  const std::int64_t rows = layer.n() / slices;
  for (const Format& block : blocks_) {
    const ScaleGrid grid(block, rows, layer.k());
    if (rows % block.block_rows() == 0 ||
        layer.scales->header.shape != Shape{slices * grid.rows, grid.cols}) {
      continue;
    }
    layer.arrangement = {.slice_rows = rows, .stored_block_rows = block.block_rows()};
    layer.format = {e4m3, std::gcd(rows, block.block_rows()), block.block_cols(),
                    layer.format.scale_type()};
    return true;
  }
  return false;
}

std::int64_t slices_of(const std::string& name, const Shards& shards, const Config& config) {
  if (!name.ends_with(".qkv_proj")) return 1;
  constexpr const char* kKey = "attention_projection_layout";
  const std::string layout = config.text(kKey);
  if (layout.empty() || layout == "split") return 1;
  if (layout != "fused_qkv") reject_sign(config.path(), kKey, layout);
  if (const auto ranks = shards.index.metadata.find("tp_size");
      ranks != shards.index.metadata.end()) {
    if (const auto count = extent_of(Json::parse(ranks->second))) return *count;
  }
  if (const std::int64_t heads = config.size_or_zero("num_key_value_heads"); heads != 0)
    return heads;
  fail(kCode, "{} has {} 'fused_qkv', but no num_key_value_heads to count its slices",
       config.path(), kKey);
}

Shape grid_of(const StoredLayer& layer, const Format& format) {
  const ScaleGrid grid(format, layer.n(), layer.k());
  return layer.stacked({grid.rows, grid.cols});
}

bool is_scalar_of(const StoredLayer& layer, const StoredTensor& tensor) {
  const Shape& shape = tensor.header.shape;
  return tensor.holds_floats() && (tensor.elements() == 1 || shape == layer.stacked({}) ||
                                   shape == layer.stacked({1}) || shape == layer.stacked({1, 1}));
}

}  // namespace blockjit::checkpoint
