#include "runtime/base/fork_gate.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace blockjit {
namespace {

// Atomics and sleeps, since a mutex or a condition variable is itself unsafe across a fork.
std::atomic<int> inside = 0;
std::atomic<int> forks = 0;
thread_local int depth = 0;

void wait_for_zero(const std::atomic<int>& count) {
  while (count != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

[[gnu::constructor]] void guard_forks() {
  ::pthread_atfork(
      [] {
        ++forks;
        wait_for_zero(inside);
      },
      [] { --forks; }, [] { inside = forks = 0; });
}

}  // namespace

ForkGate::ForkGate() {
  if (depth++ > 0) return;
  for (++inside; forks != 0; ++inside) {
    --inside;
    wait_for_zero(forks);
  }
}

ForkGate::~ForkGate() {
  if (--depth == 0) --inside;
}

}  // namespace blockjit
