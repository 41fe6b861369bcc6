#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include <blockjit/runtime.hpp>

#include "codegen/plan.hpp"

namespace blockjit {

/// A runtime's options, with the environment and the defaults filled in.
struct Settings {
  std::filesystem::path cache_dir;  ///< Absolute, or empty for none.
  bool cache_dir_is_default = false;
  std::vector<std::filesystem::path> cache_path;
  bool jit = true;
  std::optional<Target> cpu_target;
  std::optional<int> num_threads;
  bool perf_map = false;
  LogLevel log_level = LogLevel::warn;
  Toolchain toolchain;

  /// Throws `invalid_argument`, naming the variable or the field, for a value that is not valid.
  explicit Settings(const RuntimeOptions& options);
};

}  // namespace blockjit
