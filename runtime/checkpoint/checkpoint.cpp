#include <fmt/ranges.h>

#include <blockjit/checkpoint.hpp>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "runtime/checkpoint/layers.hpp"
#include "runtime/checkpoint/safetensors_header.hpp"

namespace blockjit {
namespace {

using checkpoint::StoredLayer;

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

/// What one layer's views point into. Scalars are copied, as a file may hold them in any type.
struct Held {
  std::shared_ptr<const void> files;
  float global_scale = 0;
  float input_scale = 0;
  float unit_scale = 1;
};

std::int64_t matrix_of(std::string_view name, const StoredLayer& layer,
                       const std::optional<std::int64_t>& expert) {
  if (!layer.is_stack()) {
    if (expert) fail(kCode, "an expert is given, but {} is one matrix", quote(name));
    return 0;
  }
  if (expert && *expert >= 0 && *expert < layer.matrices()) return *expert;
  fail(kCode, "{} is a stack of {} experts, so it needs an expert from 0 to {}", quote(name),
       layer.matrices(), layer.matrices() - 1);
}

TensorView bias_of(const StoredLayer& layer, std::int64_t matrix) {
  if (layer.bias == nullptr) return {};
  const SafetensorsFile::Tensor& bias = layer.bias->header;
  const DType type = dtype_named(bias.dtype).value_or(e2m1);
  if (!is_float(type) || layer.bias->elements() != layer.matrices() * layer.n()) {
    fail(ErrorCode::bad_file, "{} is {} {}, but must be {} floats for each matrix",
         layer.bias->where(), bias.dtype, bias.shape, layer.n());
  }
  return {bias.bytes.data() + bytes_of(type, matrix * layer.n()), type, {layer.n()}};
}

}  // namespace

struct Checkpoint::State : checkpoint::Contents {
  State(const std::filesystem::path& source, const CheckpointOptions& options)
      : Contents(source, options), path(source.string()) {
    for (const auto& [name, layer] : layers) summaries.emplace(name, layer.summary());
  }

  std::string path;
  Layers summaries;
};

Checkpoint::Checkpoint(const std::filesystem::path& path, const CheckpointOptions& options)
    : state_(std::make_shared<const State>(path, options)) {}

const Checkpoint::Layers& Checkpoint::layers() const { return state_->summaries; }

LinearWeights Checkpoint::weights(std::string_view layer,
                                  std::optional<std::int64_t> expert) const {
  const auto found = state_->layers.find(layer);
  if (found == state_->layers.end()) fail(kCode, "{} has no layer {}", state_->path, quote(layer));
  const StoredLayer& stored = found->second;
  const std::int64_t matrix = matrix_of(layer, stored, expert);
  const Format& format = stored.format;
  const auto held = std::make_shared<Held>(Held{.files = state_});
  LinearWeights weights{.format = format,
                        .codes = {stored.codes->header.bytes.data() + stored.codes_offset(matrix),
                                  format.element(),
                                  {stored.n(), stored.k()}},
                        .bias = bias_of(stored, matrix),
                        .owner = held};
  if (!format.scaled()) return weights;

  const ScaleGrid grid(format, stored.n(), stored.k());
  const void* scales = &held->unit_scale;
  if (stored.scales != nullptr) {
    scales = stored.scales->header.bytes.data() + stored.scales_offset(matrix);
  }
  weights.scales = {scales, format.scale_type(), {grid.rows, grid.cols}};
  const auto hold = [&](const checkpoint::StoredTensor* tensor, float& value) {
    if (tensor == nullptr) return TensorView();
    value = tensor->scalar(matrix);
    return TensorView(&std::as_const(value), f32, {});
  };
  const bool encodes = stored.family->encodes;
  (encodes ? weights.encode_scale : weights.decode_scale) =
      hold(stored.global_scale, held->global_scale);
  (encodes ? weights.input_encode_scale : weights.input_decode_scale) =
      hold(stored.input_scale, held->input_scale);
  return weights;
}

TensorView Checkpoint::view(std::string_view tensor) const {
  const checkpoint::StoredTensor* const stored = state_->shards.find(tensor);
  if (stored == nullptr) fail(kCode, "{} has no tensor {}", state_->path, quote(tensor));
  return stored->shard.file.view(tensor);
}

}  // namespace blockjit
