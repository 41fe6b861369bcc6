#include "runtime/measure/memcpy_problem.hpp"

#include <cstring>

#include "runtime/cpu/openmp_executor.hpp"

namespace blockjit::measure {
namespace {

/// Below this, a second thread would slow `memcpy` down.
constexpr std::size_t kParallelBytes = 64 << 10;

}  // namespace

MemcpyProblem::MemcpyProblem(std::size_t bytes, std::optional<int> threads)
    : half_(bytes / 2), threads_(half_ < kParallelBytes ? 1 : threads), from_(half_), to_(half_) {
  std::ranges::fill(from_.copy(0), std::byte{1});
  from_.replicate();
  to_.replicate();
}

void MemcpyProblem::run() {
  const std::byte* from = from_.copy(from_.next()).data();
  std::byte* to = to_.copy(to_.next()).data();
  OpenMpExecutor executor(threads_);
  const std::size_t parts = executor.threads();
  for_each_index(executor, executor.threads(), [&](std::size_t part) {
    const std::size_t begin = half_ * part / parts;
    std::memcpy(to + begin, from + begin, half_ * (part + 1) / parts - begin);
  });
}

}  // namespace blockjit::measure
