#pragma once

#include <string>
#include <string_view>

#include "tests/support/safetensors_bytes.hpp"

namespace blockjit::test {

/// A safetensors file whose header is the first line, so that a mutation needs no new length.
inline std::string with_length(std::string_view input) {
  const std::string_view header = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(header.size() + 1, input.size()));
  return safetensors_bytes(std::string(header), std::string(input));
}

}  // namespace blockjit::test
