#pragma once

#include "codegen/cuda/recipe.hpp"

namespace blockjit::cuda {

/// The whole source that NVRTC compiles for a recipe. It includes no file.
std::string program_text(const Recipe& recipe);

}  // namespace blockjit::cuda
