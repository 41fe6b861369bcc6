// In place of cublaslt.cpp, in a build that did not find its header.

#include "codegen/fail.hpp"
#include "tools/cublaslt/cublaslt.hpp"

namespace blockjit::measure {

void need_cublaslt() {
  fail(ErrorCode::unsupported, "this build found no cublasLt.h of CUDA 12.9 or newer");
}

std::vector<GemmCall> cublaslt_gemms(GpuStream& /*gpu*/, const GemmSpec& /*spec*/,
                                     const GemmArgs& /*example*/) {
  need_cublaslt();
  return {};
}

}  // namespace blockjit::measure
