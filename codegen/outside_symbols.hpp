#pragma once

#include <string_view>

namespace blockjit {

/// Whether a user's CPU template may call this function of the process: one of libm's, `memcpy`, or
/// `memmove` and `memset`, which compilers put in place of loops. The list is fixed, so code that
/// was prewarmed on one machine links on any other.
bool is_allowed_outside_symbol(std::string_view name);

}  // namespace blockjit
