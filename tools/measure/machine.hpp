#pragma once

#include <cstddef>
#include <string>

namespace blockjit::measure {

/// The CPU's model name, with its family and model numbers.
std::string cpu_name();

/// Several times the last-level cache: data that rotates through this much comes from memory.
std::size_t rotation_bytes();

}  // namespace blockjit::measure
