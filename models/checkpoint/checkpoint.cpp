#include <fmt/ranges.h>

#include <mutex>

#include <blockjit/checkpoint.hpp>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/layers.hpp"
#include "models/checkpoint/matrix_reader.hpp"

namespace blockjit {
namespace {

using checkpoint::Buffer;
using checkpoint::StoredLayer;
using checkpoint::StoredTensor;

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

enum class Access { mapped, copied };

/// What one layer's views point into. Scalars are copied, as a file may hold them in any type.
struct Held {
  std::shared_ptr<const void> mappings;
  Buffer codes;
  Buffer scales;
  Buffer bias;
  float global_scale = 0;
  float input_scale = 0;
};

std::int64_t matrix_of(std::string_view name, const StoredLayer& layer,
                       const std::optional<std::int64_t>& expert) {
  if (!layer.is_stack()) {
    if (expert) fail(kCode, "an expert is given, but {} is one matrix", quote(name));
    return 0;
  }
  if (expert && *expert >= 0 && *expert < layer.matrices()) return *expert;
  fail(kCode, "{} is a stack of {}, so it needs an expert from 0 to {}", quote(name),
       counted(layer.matrices(), "expert"), layer.matrices() - 1);
}

TensorView bias_of(const StoredLayer& layer, std::int64_t matrix, Buffer& buffer) {
  if (layer.bias == nullptr) return {};
  const TensorHeader& bias = layer.bias->header;
  const std::optional<DType> type = dtype_named(bias.dtype);
  if (!type || !is_float(*type) || layer.bias->elements() != layer.matrices() * layer.n()) {
    fail(ErrorCode::bad_file, "{} is {} {}, but must be {} floats for each matrix",
         layer.bias->where(), bias.dtype, bias.shape, layer.n());
  }
  const std::span<std::byte> bytes = buffer.take(bytes_of(*type, layer.n()));
  layer.bias->shard.open().read(bias.offset + matrix * std::ssize(bytes), bytes);
  return {bytes.data(), *type, {layer.n()}};
}

void add_scalars(const StoredLayer& layer, std::int64_t matrix, Held& held,
                 LinearWeights& weights) {
  const auto hold = [&](const StoredTensor* tensor, float& value) {
    if (tensor == nullptr) return TensorView();
    value = tensor->scalar(matrix);
    return TensorView(&std::as_const(value), f32, {});
  };
  const bool encodes = layer.family->encodes && has_global_scale(layer.format);
  (encodes ? weights.encode_scale : weights.decode_scale) =
      hold(layer.global_scale, held.global_scale);
  (encodes ? weights.input_encode_scale : weights.input_decode_scale) =
      hold(layer.input_scale, held.input_scale);
}

}  // namespace

struct Checkpoint::State : checkpoint::Contents, std::enable_shared_from_this<State> {
  State(const std::filesystem::path& source, const CheckpointOptions& options)
      : Contents(source, options), path(source.string()), mappings_(shards.files.size()) {
    for (const checkpoint::Shard& shard : shards.files) files.push_back(shard.path);
    for (const auto& [name, tensor] : shards.tensors) {
      const TensorHeader& header = tensor.header;
      tensors.emplace(name, Tensor{header.dtype, header.shape, header.bytes, tensor.shard.number});
    }
    for (const auto& [name, layer] : layers) {
      summaries.emplace(name, layer.summary(name));
      for (const StoredTensor* part : layer.parts) tensors.at(part->name).is_quantization = true;
    }
    for (const StoredTensor* leftover : leftovers)
      tensors.at(leftover->name).is_quantization = true;
  }

  [[nodiscard]] const StoredTensor& tensor(std::string_view name) const {
    const StoredTensor* const stored = shards.find(name);
    if (stored == nullptr) fail(kCode, "{} has no tensor {}", path, quote(name));
    return *stored;
  }

  /// The file that has a tensor. It stays mapped from here on.
  [[nodiscard]] const SafetensorsFile& mapped_file(const StoredTensor& stored) const {
    const std::scoped_lock lock(mutex_);
    std::optional<SafetensorsFile>& file = mappings_[stored.shard.number];
    return file ? *file : file.emplace(stored.shard.absolute_path);
  }

  [[nodiscard]] const std::byte* mapped_bytes(const StoredTensor& stored) const {
    const SafetensorsFile::Tensors& now = mapped_file(stored).tensors();
    const auto found = now.find(stored.name);
    if (found == now.end() || std::ssize(found->second.bytes) != stored.header.bytes) {
      fail(ErrorCode::bad_file, "{} has changed since it was opened", stored.shard.path.string());
    }
    return found->second.bytes.data();
  }

  [[nodiscard]] LinearWeights weights(std::string_view name, std::optional<std::int64_t> expert,
                                      Access access) const {
    const auto found = layers.find(name);
    if (found == layers.end()) fail(kCode, "{} has no layer {}", path, quote(name));
    const StoredLayer& layer = found->second;
    layer.check_multiplies();
    const std::int64_t matrix = matrix_of(name, layer, expert);
    const auto held = std::make_shared<Held>();
    const bool maps = access == Access::mapped;
    if (maps) held->mappings = shared_from_this();
    LinearWeights weights{
        .format = layer.format, .bias = bias_of(layer, matrix, held->bias), .owner = held};

    const checkpoint::MatrixReader reader(
        layer, matrix, [](const StoredTensor& stored) { return stored.shard.open(); });
    const checkpoint::Tile whole{{0, layer.n()}, {0, layer.k()}};
    Buffer spare;
    weights.codes = maps && !layer.arrangement.moves_codes()
                        ? TensorView(mapped_bytes(*layer.codes) + layer.codes_offset(matrix),
                                     layer.format.element(), {layer.n(), layer.k()})
                        : reader.codes(whole, held->codes, spare);
    if (!layer.format.scaled()) return weights;

    const ScaleGrid grid(layer.format, layer.n(), layer.k());
    weights.scales = maps && layer.scales != nullptr && !layer.arrangement.moves_scales()
                         ? TensorView(mapped_bytes(*layer.scales) + layer.scales_offset(matrix),
                                      layer.format.scale_type(), {grid.rows, grid.cols})
                         : reader.scales(whole, held->scales, spare);
    add_scalars(layer, matrix, *held, weights);
    return weights;
  }

  std::string path;
  std::vector<std::filesystem::path> files;
  Tensors tensors;
  Layers summaries;

 private:
  mutable std::mutex mutex_;
  mutable std::vector<std::optional<SafetensorsFile>> mappings_;
};

Checkpoint::Checkpoint(const std::filesystem::path& path, const CheckpointOptions& options)
    : state_(std::make_shared<State>(path, options)) {}

const std::vector<std::filesystem::path>& Checkpoint::files() const { return state_->files; }

const Checkpoint::Tensors& Checkpoint::tensors() const { return state_->tensors; }

const Checkpoint::Layers& Checkpoint::layers() const { return state_->summaries; }

LinearWeights Checkpoint::weights(std::string_view layer,
                                  std::optional<std::int64_t> expert) const {
  return state_->weights(layer, expert, Access::mapped);
}

LinearWeights Checkpoint::read_weights(std::string_view layer,
                                       std::optional<std::int64_t> expert) const {
  return state_->weights(layer, expert, Access::copied);
}

TensorView Checkpoint::view(std::string_view tensor) const {
  return state_->mapped_file(state_->tensor(tensor)).view(tensor);
}

void Checkpoint::read(std::string_view tensor, std::span<std::byte> out) const {
  const StoredTensor& stored = state_->tensor(tensor);
  if (std::ssize(out) != stored.header.bytes) {
    fail(kCode, "{} has {}, but out has {}", stored.where(), counted(stored.header.bytes, "byte"),
         out.size());
  }
  stored.shard.open().read(stored.header.offset, out);
}

}  // namespace blockjit
