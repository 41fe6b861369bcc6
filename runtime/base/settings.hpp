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
  std::optional<std::int64_t> cache_max_size;
  std::filesystem::path record;  ///< Absolute, or empty for none.
  bool jit = true;
  std::optional<Target> cpu_target;
  std::optional<int> num_threads;
  bool perf_map = false;
  LogLevel log_level = LogLevel::warn;
  Toolchain toolchain;

  /// Throws `invalid_argument`, naming the variable or the field, for a value that is not valid.
  explicit Settings(const RuntimeOptions& options);
};

/// Bytes, from text such as "4096", "500M" or "1.5GiB". Each unit is 1024 of the last.
std::int64_t parse_size(std::string_view text);

}  // namespace blockjit
