#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "tests/cuda_sim/machine/block.hpp"

namespace cuda_sim {

struct Context;
struct Stream;

// Does one step, such as one thread block, and returns whether the work is finished.
// A copy of work that has not started is independent, which is how graphs replay.
using Work = std::function<bool(Random&)>;

// The moment when a stream has finished its first `count` pieces of work.
struct Milestone {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;

  bool reached() const;
};

struct Graph {
  Context* context;
  std::vector<Work> nodes;
  std::vector<CUmodule> modules;
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  Graph graph;
  bool invalidated = false;
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Entry {
    Work work;
    std::vector<Milestone> after;
  };

  Stream(Context& owner, bool is_blocking) : context(&owner), blocking(is_blocking) {}
  Milestone end() { return {shared_from_this(), finished + queue.size()}; }

  Context* context;
  bool blocking;  // Ordered with the legacy stream.
  std::deque<Entry> queue;
  uint64_t finished = 0;
  std::optional<Capture> capture;
};

inline bool Milestone::reached() const { return stream->finished >= count; }

}  // namespace cuda_sim
