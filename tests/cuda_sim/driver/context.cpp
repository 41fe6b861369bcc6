#include "tests/cuda_sim/driver/context.hpp"

#include <algorithm>
#include <utility>

namespace cuda_sim {
namespace {

// Adds the streams whose next work can run now and brings the goal nearer.
void find_ready(const Milestone& goal, std::vector<Stream*>& ready) {
  if (goal.reached()) return;
  const std::vector<Milestone>& after = goal.stream->queue.front().after;
  if (!std::ranges::all_of(after, &Milestone::reached)) {
    for (const Milestone& earlier : after) find_ready(earlier, ready);
  } else if (std::ranges::find(ready, goal.stream.get()) == ready.end()) {
    ready.push_back(goal.stream.get());
  }
}

}  // namespace

Context::Context(int device_ordinal, int device_sm, uint64_t seed)
    : ordinal(device_ordinal), sm(device_sm), random(seed) {
  legacy_stream = add_stream(true);
}

// From the programming guide's table of compute capabilities.
int Context::max_shared_per_block() const {
  if (sm < 70) return 48 * 1024;
  if (sm < 80) return (sm == 75 ? 64 : 96) * 1024;
  if (sm == 80 || sm == 87) return 163 * 1024;
  return (sm >= 90 && sm < 120 ? 227 : 99) * 1024;
}

void Context::require_usable() const {
  if (retains == 0) fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been released");
  if (sticky_error != CUDA_SUCCESS) fail(sticky_error);
}

void Context::drop_work() {
  for (const auto& stream : streams) {
    stream->finished += stream->queue.size();
    stream->queue.clear();
  }
}

void Context::reset() {
  drop_work();
  streams = {legacy_stream};
  thread_streams.clear();
  memory.clear();
  sticky_error = CUDA_SUCCESS;
}

std::shared_ptr<Stream> Context::add_stream(bool blocking) {
  // A destroyed stream stays until its work is done.
  std::erase_if(
      streams, [](const auto& stream) { return stream.use_count() == 1 && stream->queue.empty(); });
  return streams.emplace_back(std::make_shared<Stream>(*this, blocking));
}

std::shared_ptr<Stream> Context::per_thread_stream() {
  auto& stream = thread_streams[std::this_thread::get_id()];
  if (!stream) stream = add_stream(true);
  return stream;
}

std::vector<Milestone> Context::implicit_waits(Stream& stream) {
  if (&stream != legacy_stream.get()) {
    if (!stream.blocking || legacy_stream->queue.empty()) return {};
    return {legacy_stream->end()};
  }
  std::vector<Milestone> waits;
  bool captured = false;
  for (const auto& other : streams) {
    if (other == legacy_stream || !other->blocking) continue;
    std::optional<Capture>& capture = other->capture;
    if (capture) captured = capture->invalidated = true;
    if (!other->queue.empty()) waits.push_back(other->end());
  }
  if (captured) {
    fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
         "the legacy stream was used while a blocking stream is capturing");
  }
  return waits;
}

void Context::submit(Stream& stream, Work work) {
  if (!stream.capture) {
    std::vector<Milestone> after = implicit_waits(stream);
    stream.queue.push_back({std::move(work), std::move(after)});
  } else if (stream.capture->invalidated) {
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
  } else {
    stream.capture->graph.nodes.push_back(std::move(work));
  }
}

void Context::step(Stream& stream) {
  try {
    if (!stream.queue.front().work(random)) return;
  } catch (const Error& error) {
    sticky_error = error.code;
    drop_work();
    throw;
  }
  stream.queue.pop_front();
  ++stream.finished;
}

void Context::wait(const std::vector<Milestone>& goals) {
  for (std::vector<Stream*> ready;; ready.clear()) {
    for (const Milestone& goal : goals) find_ready(goal, ready);
    if (ready.empty()) return;
    step(*ready[random() % ready.size()]);
  }
}

void Context::wait_for(Stream& stream) {
  std::vector<Milestone> goals;
  if (&stream == legacy_stream.get()) goals = implicit_waits(stream);
  goals.push_back(stream.end());
  wait(goals);
}

void Context::wait_for_all() {
  std::vector<Milestone> goals;
  goals.reserve(streams.size());
  for (const auto& stream : streams) goals.push_back(stream->end());
  wait(goals);
}

}  // namespace cuda_sim
