#pragma once

#include <fmt/format.h>

#include <utility>

#include <blockjit/error.hpp>

namespace blockjit {

template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(code, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace blockjit
