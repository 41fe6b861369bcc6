#pragma once

#include <optional>

#include "runtime/measure/rotation.hpp"

namespace blockjit::measure {

/// `memcpy` that reads plus writes as many bytes, with one call on each thread.
class MemcpyProblem {
 public:
  MemcpyProblem(std::size_t bytes, std::optional<int> threads);

  void run();

 private:
  std::size_t half_;
  std::optional<int> threads_;
  Rotation from_;
  Rotation to_;
};

}  // namespace blockjit::measure
