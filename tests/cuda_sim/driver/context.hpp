#pragma once

#include <map>
#include <memory>
#include <vector>

#include "tests/cuda_sim/driver/stream.hpp"

namespace cuda_sim {

// A device and its primary context. It keeps queued work, and runs only what a wait needs.
struct Context {
  Context(int device_ordinal, int device_sm, uint64_t seed);

  int max_shared_per_block() const;
  // Throws unless it is retained and no kernel has faulted.
  void require_usable() const;
  void reset();

  std::shared_ptr<Stream> add_stream(bool blocking);
  std::shared_ptr<Stream> per_thread_stream();

  // Queues the work, or records it if the stream is capturing.
  void submit(Stream& stream, Work work);
  // What new work on the stream must wait for, besides the stream's own.
  std::vector<Milestone> implicit_waits(Stream& stream);
  void wait(const std::vector<Milestone>& goals);
  void wait_for(Stream& stream);
  void wait_for_all();

  int ordinal;
  int sm;
  int retains = 0;
  CUresult sticky_error = CUDA_SUCCESS;
  GlobalMemory memory;
  Random random;
  std::vector<std::shared_ptr<Stream>> streams;
  std::shared_ptr<Stream> legacy_stream;
  std::map<std::thread::id, std::shared_ptr<Stream>> thread_streams;

 private:
  void step(Stream& stream);
  void drop_work();
};

}  // namespace cuda_sim
