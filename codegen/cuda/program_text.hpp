#pragma once

#include "codegen/cuda/recipe.hpp"

namespace blockjit::cuda {

/// The table of dtypes, as the enum and the function that templates/common/format.hpp expects.
std::string types_text();

/// The whole source that NVRTC compiles for a recipe. It includes no file.
std::string program_text(const Recipe& recipe);

}  // namespace blockjit::cuda
