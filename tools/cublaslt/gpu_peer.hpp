#pragma once

#include <cstdint>

#include "runtime/ops/gemm/problem.hpp"
#include "tools/cublaslt/cublaslt.hpp"

namespace blockjit::measure {

enum class PeerFormat { bf16, block_fp8 };

/// cuBLASLt on the n and k of one of our specs, with random weights in a format of its own. It has
/// bf16 output and no bias. Whatever keeps it from running is an `unsupported` error.
class GpuPeer {
 public:
  GpuPeer(const Runtime& runtime, GpuStream& gpu, const GemmSpec& ours, PeerFormat format);

  /// Its fastest algorithm, whose result has been checked. It must not outlive the peer.
  Entrant enter(const std::string& name, std::int64_t m);

 private:
  GpuStream& gpu_;
  GemmSpec spec_;
  LayerWeights weights_;
};

}  // namespace blockjit::measure
