#pragma once

#include <map>
#include <string>

#include <blockjit/runtime.hpp>

#include "models/convert/jobs.hpp"
#include "models/convert/plan.hpp"
#include "models/convert/tiles.hpp"

namespace blockjit::conversion {

/// What the writers of one conversion share.
class Workshop {
 public:
  Workshop(Runtime& runtime, Jobs& queue) : jobs(queue), runtime_(runtime) {}

  /// It stays loaded for the next layer of this shape.
  template <typename Fields>
  auto kernel(const Fields& spec) {
    auto handle = runtime_.compile(spec);
    kernels_.try_emplace(&handle.spec(), handle);
    return handle;
  }

  /// Few shards are kept open, as a checkpoint may have more than a process can open.
  checkpoint::NamedFile file_of(const checkpoint::StoredTensor& tensor);

  /// One matrix of a weight that is not quantized.
  FileMatrix weight_of(const checkpoint::StoredLayer& layer, std::int64_t matrix) {
    return {file_of(*layer.codes), layer.codes->header.offset + layer.codes_offset(matrix),
            layer.format.element(), layer.k()};
  }

  Jobs& jobs;

 private:
  Runtime& runtime_;
  std::map<const void*, Kernel> kernels_;
  std::map<const checkpoint::Shard*, checkpoint::NamedFile> files_;
};

[[noreturn]] void reject_f16_overflow(const checkpoint::StoredTensor& tensor);

/// Queues the jobs that write the item. They throw if a weight overflows f16.
void dequantize_layer(Workshop& shop, const Item& item, DType to, const checkpoint::NamedFile& out);

/// NVFP4's encode scale for layers that share one. It reads them whole.
float shared_encode_scale(Workshop& shop,
                          const std::vector<const checkpoint::StoredLayer*>& layers);

/// Writes the item, and returns its relative error. Throws if a weight is not finite.
double quantize_layer(Workshop& shop, const Item& item, const Format& to, float encode_scale,
                      const checkpoint::NamedFile& out);

}  // namespace blockjit::conversion
