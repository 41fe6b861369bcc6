#pragma once

#include <string>
#include <vector>

namespace blockjit::user {

/// Throws `invalid_argument` for an option that a template may not have. The cache's key covers
/// only an option's text, so none may name a file, depend on this machine or change the target.
void check_options(const std::vector<std::string>& options, bool is_cuda);

}  // namespace blockjit::user
