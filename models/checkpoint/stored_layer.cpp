#include "models/checkpoint/stored_layer.hpp"

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"

namespace blockjit::checkpoint {

std::int64_t StoredLayer::matrices() const {
  if (codes->elements() == 0) return 0;
  std::int64_t count = 1;
  for (std::size_t dim = 0; dim + 2 < shape.size(); ++dim) count *= shape[dim];
  return count;
}

Shape StoredLayer::stacked(std::initializer_list<std::int64_t> extents) const {
  Shape whole(shape.begin(), is_stack() ? shape.end() - 2 : shape.begin());
  whole.insert(whole.end(), extents);
  return whole;
}

std::int64_t StoredLayer::codes_offset(std::int64_t matrix) const {
  return bytes_of(format.element(), matrix * n() * k());
}

// One scale may serve a whole stack.
std::int64_t StoredLayer::scales_offset(std::int64_t matrix) const {
  return scales->elements() == 1 ? 0 : scales->header.bytes / matrices() * matrix;
}

void StoredLayer::transpose() {
  std::swap(shape.back(), shape[shape.size() - 2]);
  arrangement.transposed = !arrangement.transposed;
}

void StoredLayer::check_multiplies() const {
  if (!has_crosswise_blocks) return;
  fail(ErrorCode::unsupported,
       "{} has its blocks along its outputs, by the model's shapes, so it can only be dequantized",
       codes->where());
}

Checkpoint::Layer StoredLayer::summary(const std::string& name) const {
  Checkpoint::Layer layer{.format = format,
                          .n = has_crosswise_blocks ? k() : n(),
                          .k = has_crosswise_blocks ? n() : k(),
                          .experts = is_stack() ? std::optional(matrices()) : std::nullopt,
                          .transposed = is_plain_transposed() != has_crosswise_blocks,
                          .weight = name + std::string(family->plain),
                          .bias = bias == nullptr ? "" : bias->name};
  for (const StoredTensor* part : parts) layer.tensors.push_back(part->name);
  if (parts.empty()) layer.tensors = {codes->name};
  return layer;
}

}  // namespace blockjit::checkpoint
