#pragma once

#include <string>

#include <blockjit/format.hpp>

namespace blockjit {

/// Why no matrix can have this format, or an empty string if one can.
std::string format_fault(const Format& format);

}  // namespace blockjit
