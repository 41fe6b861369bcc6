#include "runtime/measure/contention.hpp"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>

#include "runtime/cpu/openmp_executor.hpp"

namespace blockjit::measure {
namespace {

std::map<std::string, std::chrono::nanoseconds> waits_by_thread() {
  std::map<std::string, std::chrono::nanoseconds> waits;
  std::error_code unreadable;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", unreadable)) {
    std::int64_t running = 0;
    std::int64_t waiting = 0;
    std::ifstream(thread.path() / "schedstat") >> running >> waiting;
    waits.emplace(thread.path().filename(), waiting);
  }
  return waits;
}

}  // namespace

ContentionMeter::ContentionMeter()
    : waited_(waits_by_thread()), alone_(OpenMpExecutor::time_alone()) {}

double ContentionMeter::waiting_share() const {
  std::chrono::duration<double> longest = OpenMpExecutor::time_alone() - alone_;
  for (auto [thread, waited] : waits_by_thread()) {
    if (const auto before = waited_.find(thread); before != waited_.end()) waited -= before->second;
    longest = std::max<std::chrono::duration<double>>(longest, waited);
  }
  return longest / (std::chrono::steady_clock::now() - start_);
}

}  // namespace blockjit::measure
