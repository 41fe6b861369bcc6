#pragma once

#include <map>
#include <span>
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

  Jobs& jobs;

 private:
  Runtime& runtime_;
  std::map<const void*, Kernel> kernels_;
  std::map<const checkpoint::Shard*, checkpoint::NamedFile> files_;
};

[[noreturn]] void reject_f16_overflow(const checkpoint::StoredTensor& tensor);

/// Queues the jobs that write the item. They throw if a weight overflows f16.
void dequantize_layer(Workshop& shop, const Item& item, const checkpoint::NamedFile& out);

/// NVFP4's encode scale for each expert of layers that share theirs, or just one if they are no
/// stacks. It reads them whole.
std::vector<float> shared_encode_scales(Workshop& shop,
                                        const std::vector<const checkpoint::StoredLayer*>& layers,
                                        std::int64_t experts);

/// Writes the item, and returns its relative error. Throws if a weight is not finite.
double quantize_layer(Workshop& shop, const Item& item, std::span<const float> encode_scales,
                      const checkpoint::NamedFile& out);

}  // namespace blockjit::conversion
