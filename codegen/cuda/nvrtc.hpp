#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/plan.hpp"

namespace blockjit::cuda {

// Both open NVRTC at first use, and throw `unsupported`, with the remedy, if there is none.

/// "NVRTC 13.0"
std::string compiler_name(const Toolchain& toolchain);

/// What a user's template has besides its source.
struct UserParts {
  const std::map<std::string, std::string>& headers;
  const std::vector<std::string>& options;
  const std::string& kernel;  ///< It must be `extern "C"`.
};

/// A cubin, or PTX for `compute_80`, without its symbols. A compile error carries NVRTC's log.
Binary compile(const std::string& source, Target target, const Toolchain& toolchain,
               const std::optional<UserParts>& user = {});

}  // namespace blockjit::cuda
