#pragma once

#include <functional>
#include <vector>

#include <blockjit/gemm.hpp>

#include "runtime/measure/gpu_stream.hpp"

namespace blockjit::measure {

using GemmCall = std::function<void(const GemmArgs&)>;

/// The algorithms that cuBLASLt suggests, up to 8, for dense views shaped like `example`'s, with
/// bf16 output. The formats of `spec` are those of one of `kPeerKinds`.
///
/// The library is opened at first use. Throws `unsupported` if it, or an algorithm, is absent.
std::vector<GemmCall> cublaslt_gemms(GpuStream& gpu, const GemmSpec& spec, const GemmArgs& example);

/// Throws as that does, if the library is absent or cannot start on the current context.
void need_cublaslt();

}  // namespace blockjit::measure
