#pragma once

#include <blockjit/runtime.hpp>

#include "runtime/base/fork_gate.hpp"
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

/// Each op's `compile` is this.
template <typename Handle, typename Fields>
Handle Runtime::handle_for(const Fields& spec, Device device) {
  const ForkGate gate;
  Handle handle;
  handle.state_ = state_->kernels.find(spec, device);
  if (!handle.state_) {
    const Spec checked(spec);
    handle.state_ = state_->kernels.add(spec, std::make_shared<Kernel::State>(state_->loader.load(
                                                  checked, device, target(device))));
  }
  return handle;
}

}  // namespace blockjit
