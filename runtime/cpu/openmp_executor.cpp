#include "runtime/cpu/openmp_executor.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>

#include "codegen/text.hpp"
#include "runtime/cpu/team_credit.hpp"

namespace blockjit {
namespace {

std::atomic<bool> forked = false;

/// Whether this process is a fork that has not called `exec`, by the kernel's flags for it.
bool born_by_fork() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat, '\0');
  // The flags are the seventh field after the name, which is in brackets.
  const auto fields = words(std::string_view(stat).substr(stat.rfind(')') + 1));
  return fields.size() > 6 && (parse_integer(fields[6]).value_or(0) & kForkedWithoutExec) != 0;
}

// At load time, since the host may use OpenMP and fork before it first calls a kernel, or even
// before it loads this library.
[[gnu::constructor]] void watch_for_fork() {
  forked = born_by_fork();
  ::pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

/// One thread's run of consecutive tasks, on a cache line of its own.
struct alignas(64) Share {
  std::int64_t next;
  std::int64_t end;
};

constexpr int kMostShares = 256;

using Clock = TeamCredit::Clock;
using Task = Executor::Task;

constinit thread_local TeamCredit credit;
thread_local Clock::duration worked_alone;

void run_fixed_shares(int team, std::int64_t count, Task task) {
#pragma omp parallel for num_threads(team) schedule(static, 1)
  for (int i = 0; i < team; ++i) {
    for (std::int64_t index = count * i / team; index < count * (i + 1) / team; ++index)
      task(index);
  }
}

// A thread works through its own share, so that what one task prefetches is the next one's. It
// then helps with the others, so that a slow or missing thread holds up one task at most.
void run_with_team(int team, std::int64_t first, std::int64_t end, Task task) {
  const std::int64_t count = end - first;
  const int share_count = std::min(team, kMostShares);
  std::array<Share, kMostShares> shares;
  for (int i = 0; i < share_count; ++i) {
    shares[i] = {.next = first + count * i / share_count,
                 .end = first + count * (i + 1) / share_count};
  }
  TeamCredit::Region region{.threads = team, .tasks = count};
  const Clock::time_point opened = Clock::now();
  // The team keeps its size even for few tasks: libgomp ends the threads that a smaller one lacks.
#pragma omp parallel num_threads(team)
  {
    const int thread = omp_get_thread_num();
    const Clock::time_point started = thread == 0 ? Clock::now() : opened;
    std::int64_t done = 0;
    for (int turn = 0; turn < share_count; ++turn) {
      Share& share = shares[(thread + turn) % share_count];
      const std::atomic_ref next(share.next);
      while (next.load(std::memory_order_relaxed) < share.end) {
        const std::int64_t index = next.fetch_add(1, std::memory_order_relaxed);
        if (index >= share.end) break;
        task(index);
        ++done;
      }
    }
    if (thread == 0) {
      region.own_tasks = done;
      region.working = Clock::now() - started;
    }
  }
  const Clock::time_point closed = Clock::now();
  region.waiting = closed - opened - region.working;
  credit.add(region, closed);
}

/// The team gets the rest after all, once the tasks so far show that the work is long.
void run_alone(int team, std::int64_t count, Task task) {
  const Clock::time_point start = Clock::now();
  std::int64_t done = 0;
  Clock::duration spent{};
  for (; done < count && spent <= TeamCredit::kLongWork / count * done; ++done) {
    task(done);
    spent = Clock::now() - start;
  }
  worked_alone += spent;
  if (done < count) run_with_team(team, done, count, task);
}

}  // namespace

int OpenMpExecutor::threads() const {
  // The level also counts a region with a team of one, which `omp_in_parallel` does not. libgomp
  // keeps a pool only for the outermost team, so inside that one it would start threads each call.
  if (forked || omp_get_level() != 0) return 1;
  return threads_ ? *threads_ : omp_get_max_threads();
}

void OpenMpExecutor::parallel_for(std::int64_t count, Task task) {
  const int team = threads();
  if (team == 1 || count <= 1) {
    this_thread().parallel_for(count, task);
  } else if (shares_ == Shares::fixed) {
    run_fixed_shares(team, count, task);
  } else if (credit.prefers_alone(Clock::now())) {
    run_alone(team, count, task);
  } else {
    run_with_team(team, 0, count, task);
  }
}

std::chrono::steady_clock::duration OpenMpExecutor::time_alone() { return worked_alone; }

}  // namespace blockjit
