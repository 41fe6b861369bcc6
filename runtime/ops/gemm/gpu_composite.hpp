// A GEMM with a gate or a quantized output, on a GPU. Each pass is the dense GEMM, which writes f32
// sums to scratch, and then the spec's own kernel, which turns them into the output.
#pragma once

#include "runtime/ops/gemm/composite.hpp"

namespace blockjit {

std::int64_t gpu_composite_scratch(const Kernel::State& kernel, std::int64_t m);

/// Queues every pass. The call has passed all its checks, and `scratch` is aligned.
void queue_gpu_composite(const Kernel::State& kernel, const CheckedGemm& checked,
                         const RawMatrix& encode_scale, void* scratch, void* stream);

}  // namespace blockjit
