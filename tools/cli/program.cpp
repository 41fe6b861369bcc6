#include "tools/cli/program.hpp"

#include <unistd.h>

#include "codegen/fail.hpp"
#include "tools/cuda_toolkits.hpp"

namespace blockjit::cli {

std::filesystem::path find_cuda_program(std::string_view name) {
  std::vector<std::filesystem::path> folders = path_folders();
  std::string searched = "on PATH";
  for (const std::filesystem::path& toolkit : cuda_toolkits()) {
    searched += " or in " + folders.emplace_back(toolkit / "bin").string();
  }
  for (const std::filesystem::path& folder : folders) {
    if (is_program(folder / name)) return folder / name;
  }
  fail(ErrorCode::unsupported,
       "{} is not {}. It is part of the CUDA toolkit: add its folder to PATH, or set CUDA_HOME",
       name, searched);
}

std::string run_program(const std::filesystem::path& program, std::vector<std::string> arguments) {
  Finished finished = run_process(program, std::move(arguments), environ);
  if (finished.failure.empty()) return std::move(finished.out);
  fail(ErrorCode::system, "{} ended with {}:\n{}", program.string(), finished.failure,
       finished.errors);
}

}  // namespace blockjit::cli
