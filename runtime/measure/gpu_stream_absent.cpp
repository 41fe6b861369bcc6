// In place of gpu_stream.cpp, in a build that found no CUDA headers.

#include "codegen/fail.hpp"
#include "runtime/measure/gpu_stream.hpp"

namespace blockjit::measure {

std::unique_ptr<GpuStream> GpuStream::open(Device /*device*/) {
  fail(ErrorCode::unsupported,
       "this build has no CUDA back end. Rebuild it with CUDA's headers, as './run build' does");
}

}  // namespace blockjit::measure
