#pragma once

namespace blockjit {

/// While one of these lives, a `fork` on another thread waits. A child has only the thread that
/// forked, so it would wait for ever on any lock that another held: ours, LLVM's or a file's.
///
/// A thread that holds one must not wait for a thread that needs one.
class ForkGate {
 public:
  ForkGate();
  ForkGate(const ForkGate&) = delete;
  ForkGate& operator=(const ForkGate&) = delete;
  ~ForkGate();
};

}  // namespace blockjit
