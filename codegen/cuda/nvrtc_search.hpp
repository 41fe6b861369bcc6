#pragma once

#include <string>
#include <vector>

namespace blockjit::cuda {

/// What to give `dlopen`, in order, to find an NVRTC: the toolkit, conda environment or Python
/// environment that the process's variables name, then the system's, then the build's own.
std::vector<std::string> nvrtc_candidates();

}  // namespace blockjit::cuda
