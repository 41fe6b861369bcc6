// In place of nvrtc.cpp, in a build that found no CUDA headers.

#include "codegen/cuda/nvrtc.hpp"
#include "codegen/fail.hpp"

namespace blockjit::cuda {

std::string compiler_name(const Toolchain& /*toolchain*/) {
  fail(ErrorCode::unsupported,
       "this build has no CUDA back end. Rebuild it with CUDA's headers, as './run build' does");
}

Binary compile(const std::string& /*source*/, Target /*target*/, const Toolchain& toolchain,
               const std::optional<UserParts>& /*user*/) {
  return {.compiler = compiler_name(toolchain), .symbols = {}, .code = {}};
}

}  // namespace blockjit::cuda
