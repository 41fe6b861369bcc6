#pragma once

#include <cuda.h>

#include <bit>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/cuda_sim/driver/context.hpp"

namespace cuda_sim {

struct Module {
  Context* context;
  std::shared_ptr<Program> program;
  std::map<const Kernel*, CUfunction> functions;
};

struct Function {
  Context* context;
  CUmodule module;
  const Kernel* kernel;
  int64_t max_dynamic_shared;
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  Context* context;
  bool timed;
  bool captured = false;
  Milestone recorded;  // It has no stream until the first record.
  std::shared_ptr<Time> time;
};

// An environment variable.
std::string_view setting(const char* name, const char* fallback);
int number_setting(const char* name, const char* fallback);

uint64_t next_handle();

// Handles are numbers that are never used twice, so a stale one is always noticed.
template <class Handle, class Object>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  Handle add(std::shared_ptr<Object> object) {
    const auto handle = std::bit_cast<Handle>(next_handle());
    objects_[handle] = std::move(object);
    return handle;
  }
  Handle add(Object object) { return add(std::make_shared<Object>(std::move(object))); }

  Object& at(Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the ", kind_, " does not exist, or no longer does");
    }
    return *found->second;
  }

  bool contains(Handle handle) const { return objects_.contains(handle); }

  void remove(Handle handle) {
    at(handle);
    objects_.erase(handle);
  }

  void remove_all_of(const Context& context) {
    std::erase_if(objects_, [&](const auto& entry) { return entry.second->context == &context; });
  }

 private:
  const char* kind_;
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

// All the state that cuInit makes.
struct Driver {
  Context& device(CUdevice ordinal) const;
  // The calling thread's context, which must be usable.
  Context& current() const;
  void require_current(const Context* owner, const char* kind) const;
  // Also resolves the default streams' handles.
  Stream& stream(CUstream handle) const;
  Stream& stream_of_current(CUstream handle) const;
  // For a call that capture forbids unless its mode is relaxed.
  void refuse_during_capture() const;

  int version = 0;
  int sm_count = 0;
  std::vector<std::unique_ptr<Context>> contexts;
  Handles<CUmodule, Module> modules{"module"};
  Handles<CUfunction, Function> functions{"function"};
  Handles<CUstream, Stream> streams{"stream"};
  Handles<CUevent, Event> events{"event"};
  Handles<CUgraph, Graph> graphs{"graph"};
  Handles<CUgraphExec, Graph> executable_graphs{"executable graph"};
};

// The calling thread's contexts. It has no destructor, so it still works while the process exits.
struct ContextStack {
  std::array<Context*, 64> entries;
  size_t depth;
};
ContextStack& context_stack();

CUresult initialize();
CUresult read_driver_version(int* version);

// Runs an entry point's body under the one lock, and turns an Error into its code.
CUresult enter(const char* entry_point, const std::function<void(Driver&)>& body);

template <class T>
T& required(T* pointer) {
  if (pointer == nullptr) fail(CUDA_ERROR_INVALID_VALUE, "an argument is null");
  return *pointer;
}

}  // namespace cuda_sim
