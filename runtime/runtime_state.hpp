#pragma once

#include <blockjit/runtime.hpp>

#include "runtime/kernel_table.hpp"
#include "runtime/loader.hpp"

namespace blockjit {

struct Runtime::State {
  explicit State(const RuntimeOptions& options)
      : settings(options),
        log(settings.log_level, options.log_sink),
        binaries(settings, log),
        loader(settings, log, binaries) {}

  static State& of(Runtime& runtime) { return *runtime.state_; }

  Settings settings;
  Log log;
  BinaryCache binaries;
  Loader loader;
  /// With its own lock, so that a repeated request never waits for a compile.
  KernelTable kernels;
  std::atomic_flag warned_of_target;
};

}  // namespace blockjit
