#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <blockjit/convert.hpp>

#include "models/checkpoint/file_matrix.hpp"
#include "runtime/cpu/openmp_executor.hpp"

namespace blockjit::conversion {

using checkpoint::Buffer;

/// One thread's.
struct Scratch {
  Buffer plain;
  Buffer codes;
  Buffer scales;
  Buffer restored;
  Buffer as_stored;
  std::vector<float> row;
};

/// Runs jobs in batches on a few threads, and reports progress between batches. So the memory in
/// use depends on the size of a job, and on nothing else.
class Jobs {
 public:
  using Job = std::function<void(Scratch&)>;

  Jobs(const ConvertOptions& options, const ConvertProgress& start);

  /// A job that writes this many bytes. It may run at any time up to the next `finish`.
  void add(std::int64_t bytes, Job job);
  /// Runs those that are left. This and `add` throw what a job throws.
  void finish();

 private:
  OpenMpExecutor executor_;
  std::function<void(const ConvertProgress&)> report_;
  ConvertProgress progress_;
  std::vector<Scratch> scratch_;
  std::vector<Job> batch_;
  std::int64_t batch_bytes_ = 0;
};

}  // namespace blockjit::conversion
