#pragma once

#include <vector>

#include <blockjit/runtime.hpp>

#include "runtime/manifest.hpp"

namespace blockjit {

/// Prewarms each line for `options.targets`. If there are none, a line is for its own target, or
/// else for that of the CPU.
PrewarmReport prewarm_lines(Runtime& runtime, const std::vector<ManifestLine>& lines,
                            const PrewarmOptions& options);

}  // namespace blockjit
