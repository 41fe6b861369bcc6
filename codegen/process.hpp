#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

/// Running other programs, such as Clang. Each failure of the system is a `system` error.
namespace blockjit {

/// The folders of the PATH variable, in order.
std::vector<std::filesystem::path> path_folders();

bool is_program(const std::filesystem::path& path);

struct Finished {
  std::string out;
  std::string errors;
  /// Such as "status 1" or "signal 9". It is empty if the program succeeded, and also if the host
  /// collects its children itself, so that nothing is known.
  std::string failure;
};

/// Runs a program with no shell, and waits for it. `environment` is as for `execve`.
Finished run_process(const std::filesystem::path& program, std::vector<std::string> arguments,
                     char* const* environment);

// For a program's inputs and outputs.
void write_new_file(const std::filesystem::path& path, std::string_view bytes);
std::string read_whole_file(const std::filesystem::path& path);

}  // namespace blockjit
