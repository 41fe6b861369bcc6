#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <blockjit/executor.hpp>
#include <blockjit/target.hpp>

#include "codegen/plan.hpp"
#include "codegen/target_table.hpp"

namespace blockjit {

struct HostTarget {
  Target target;
  std::string warning{};  ///< Why it is not a better one that the CPU has.
};

/// What a CPU and its operating system allow.
struct Host {
  /// Whether the CPU has a feature of this name in LLVM, and the system saves its registers.
  std::function<bool(std::string_view feature)> has;
  /// Asks the system to let this process use AMX's tiles, and returns 0 or the errno. That makes
  /// signal frames larger, so it is asked only when `amx` is about to be used.
  std::function<int()> request_tiles;
  Architecture architecture = kHostArchitecture;

  static const Host& here();

  [[nodiscard]] bool has_features_of(Target target) const;
  /// This CPU, as one of those that run a target.
  [[nodiscard]] Chip chip(Target target) const;

  /// `wanted`, or else the best target that runs. Throws `unsupported` if the CPU lacks it. Where
  /// the system refuses the tiles, `amx` gives way to the next best.
  [[nodiscard]] HostTarget choose(const std::optional<Target>& wanted) const;
};

/// Runs the tasks of one stage of a kernel.
void run_generated(Executor& executor, std::int64_t tasks, Executor::Task stage);

/// Runs `body(task)` for each task. The body calls generated code, and nothing else of note.
template <typename Body>
void run_tasks(Executor& executor, std::int64_t tasks, const Body& body) {
  const auto call = [](const void* context, std::int64_t task) {
    (*static_cast<const Body*>(context))(task);
  };
  run_generated(tasks > 1 ? executor : Executor::this_thread(), tasks, {call, &body});
}

/// Whether code for a target runs in this process.
bool host_runs(Target target);

inline Target host_target(const std::optional<Target>& wanted) {
  return Host::here().choose(wanted).target;
}

inline Chip host_chip(Target target) { return Host::here().chip(target); }

/// The CPU's model name, with its family and model numbers. Tuning results are stored under it.
std::string host_name();

}  // namespace blockjit
