#include "tools/cli/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "codegen/fail.hpp"
#include "runtime/base/posix.hpp"
#include "tools/cuda_toolkits.hpp"
#include "tools/temporary_folder.hpp"

namespace blockjit::cli {
namespace {

constexpr int kNewFile = O_WRONLY | O_CREAT | O_EXCL;

void check(int error, const std::string& what) {
  if (error != 0) throw std::system_error(error, std::generic_category(), what);
}

class Redirections {
 public:
  Redirections() { check(::posix_spawn_file_actions_init(&actions_), "cannot start a program"); }
  Redirections(const Redirections&) = delete;
  Redirections& operator=(const Redirections&) = delete;
  ~Redirections() { ::posix_spawn_file_actions_destroy(&actions_); }

  void add(int descriptor, const std::filesystem::path& to) {
    check(::posix_spawn_file_actions_addopen(&actions_, descriptor, to.c_str(), kNewFile, 0600),
          "cannot redirect to " + to.string());
  }

  [[nodiscard]] const posix_spawn_file_actions_t* get() const { return &actions_; }

 private:
  posix_spawn_file_actions_t actions_{};
};

std::string read_all(const std::filesystem::path& path) {
  const File file(path, O_RDONLY);
  return file.read(file.status().st_size);
}

}  // namespace

std::filesystem::path find_cuda_program(std::string_view name) {
  std::vector<std::filesystem::path> folders;
  const char* variable = std::getenv("PATH");
  std::istringstream path(variable == nullptr ? "" : variable);
  for (std::string folder; std::getline(path, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  std::string searched = "on PATH";
  for (const std::filesystem::path& toolkit : cuda_toolkits()) {
    searched += " or in " + folders.emplace_back(toolkit / "bin").string();
  }
  for (const std::filesystem::path& folder : folders) {
    std::filesystem::path program = folder / name;
    if (::access(program.c_str(), X_OK) == 0 && is_regular_file(program)) return program;
  }
  fail(ErrorCode::unsupported,
       "{} is not {}. It is part of the CUDA toolkit: add its folder to PATH, or set CUDA_HOME",
       name, searched);
}

std::string run_program(const std::filesystem::path& program, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program.string());
  std::vector<char*> words(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();

  // Files, since a program that fills one pipe would wait while we read the other.
  const TemporaryFolder folder;
  Redirections redirections;
  redirections.add(STDOUT_FILENO, folder.path() / "out");
  redirections.add(STDERR_FILENO, folder.path() / "err");
  pid_t child = 0;
  check(::posix_spawn(&child, program.c_str(), redirections.get(), nullptr, words.data(), environ),
        "cannot run " + program.string());
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) check(errno, "cannot wait for " + program.string());
  }
  if (status == 0) return read_all(folder.path() / "out");
  fail(ErrorCode::system, "{} ended with {} {}:\n{}", program.string(),
       WIFEXITED(status) ? "status" : "signal",
       WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), read_all(folder.path() / "err"));
}

void write_new_file(const std::filesystem::path& path, std::string_view bytes) {
  File(path, kNewFile, 0600).write(bytes);
}

}  // namespace blockjit::cli
