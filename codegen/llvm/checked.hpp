#pragma once

#include <llvm/Support/Error.h>

#include "codegen/fail.hpp"

namespace blockjit::ir {

/// Throws one of LLVM's errors as ours.
inline void checked(llvm::Error error) {
  if (error) fail(ErrorCode::system, "LLVM: {}", llvm::toString(std::move(error)));
}

template <typename T>
T checked(llvm::Expected<T> result) {
  checked(result.takeError());
  return std::forward<T>(*result);
}

}  // namespace blockjit::ir
