#include "models/convert/jobs.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "runtime/base/settings.hpp"

namespace blockjit::conversion {
namespace {

/// They already outrun any disk, and each has its own buffers.
constexpr int kMostThreads = 8;
constexpr std::size_t kJobsPerBatch = 256;

int thread_count(const ConvertOptions& options) {
  const Settings settings({.num_threads = options.threads});
  return std::min(OpenMpExecutor(settings.num_threads).threads(), kMostThreads);
}

}  // namespace

Jobs::Jobs(const ConvertOptions& options, const ConvertProgress& start)
    : executor_(thread_count(options), OpenMpExecutor::Shares::fixed),
      report_(options.progress),
      progress_(start),
      scratch_(executor_.threads()) {}

void Jobs::add(std::int64_t bytes, Job job) {
  batch_.push_back(std::move(job));
  batch_bytes_ += bytes;
  if (batch_.size() == kJobsPerBatch) finish();
}

void Jobs::finish() {
  const std::vector<Job> batch = std::exchange(batch_, {});
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> errors(scratch_.size());
  for_each_index(executor_, std::ssize(scratch_), [&](std::int64_t thread) {
    try {
      for (std::size_t job = next++; job < batch.size(); job = next++) batch[job](scratch_[thread]);
    } catch (...) {
      errors[thread] = std::current_exception();
      next = batch.size();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  progress_.done += std::exchange(batch_bytes_, 0);
  if (report_) report_(progress_);
}

}  // namespace blockjit::conversion
