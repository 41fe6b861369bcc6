#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/process.hpp"

namespace blockjit::cli {

/// A program of the CUDA toolkit, from PATH or else a toolkit's bin. Throws `unsupported` if
/// neither has it.
std::filesystem::path find_cuda_program(std::string_view name);

/// Runs a program with no shell, and returns its stdout. If it fails, the error holds its stderr.
std::string run_program(const std::filesystem::path& program, std::vector<std::string> arguments);

}  // namespace blockjit::cli
