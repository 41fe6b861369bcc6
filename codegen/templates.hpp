#pragma once

#include <optional>
#include <string_view>

#include "codegen/fail.hpp"

namespace blockjit {

/// A file that the build embedded: a header under templates/, such as "cuda/tma.cuh", or the
/// bitcode of a CPU template, such as "x86_64/gemm.bc".
std::optional<std::string_view> find_embedded_template(std::string_view path);

/// The same for one that must be there.
inline std::string_view embedded_template(std::string_view path) {
  if (const auto found = find_embedded_template(path)) return *found;
  fail(ErrorCode::unsupported, "there is no template {}", path);
}

}  // namespace blockjit
