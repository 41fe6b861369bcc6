#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tests/cuda_sim/machine/program.hpp"

namespace cuda_sim {

struct PtxHeader {
  int major = 0;
  int minor = 0;
  int sm = 0;
  char suffix = '\0';  // The `a` of sm_90a, or the `f` of sm_100f.
};

// Fails with CUDA_ERROR_INVALID_IMAGE if the text does not start as PTX does.
PtxHeader parse_header(std::string_view text);

// Decodes every kernel, and allocates the module's .global variables in `memory`.
std::shared_ptr<Program> parse_program(std::string text, GlobalMemory& memory);

}  // namespace cuda_sim
