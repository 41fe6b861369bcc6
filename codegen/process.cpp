#include "codegen/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iterator>

#include "codegen/fail.hpp"
#include "codegen/temporary_folder.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

void check(int error, const std::string& what) {
  if (error != 0) fail(ErrorCode::system, "{}: {}", what, std::generic_category().message(error));
}

class Redirections {
 public:
  Redirections() { check(::posix_spawn_file_actions_init(&actions_), "cannot start a program"); }
  Redirections(const Redirections&) = delete;
  Redirections& operator=(const Redirections&) = delete;
  ~Redirections() { ::posix_spawn_file_actions_destroy(&actions_); }

  void add(int descriptor, const std::filesystem::path& to) {
    check(::posix_spawn_file_actions_addopen(&actions_, descriptor, to.c_str(),
                                             O_WRONLY | O_CREAT | O_EXCL, 0600),
          "cannot redirect to " + to.string());
  }

  [[nodiscard]] const posix_spawn_file_actions_t* get() const { return &actions_; }

 private:
  posix_spawn_file_actions_t actions_{};
};

std::string wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno != ECHILD) {
    if (errno != EINTR) check(errno, "cannot wait for a program");
  }
  if (status == 0) return {};
  return WIFEXITED(status) ? fmt::format("status {}", WEXITSTATUS(status))
                           : fmt::format("signal {}", WTERMSIG(status));
}

}  // namespace

std::vector<std::filesystem::path> path_folders() {
  const char* const variable = ::secure_getenv("PATH");
  std::vector<std::filesystem::path> folders;
  for (const std::string_view folder : split(variable == nullptr ? "" : variable, ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

bool is_program(const std::filesystem::path& path) {
  std::error_code absent;
  return ::access(path.c_str(), X_OK) == 0 && is_regular_file(path, absent);
}

Finished run_process(const std::filesystem::path& program, std::vector<std::string> arguments,
                     char* const* environment) {
  arguments.insert(arguments.begin(), program.string());
  std::vector<char*> words(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();

  // Files, since a program that fills one pipe would wait while we read the other.
  const TemporaryFolder folder;
  Redirections redirections;
  redirections.add(STDOUT_FILENO, folder.path() / "out");
  redirections.add(STDERR_FILENO, folder.path() / "errors");
  pid_t child = 0;
  check(::posix_spawn(&child, program.c_str(), redirections.get(), nullptr, words.data(),
                      environment),
        "cannot run " + program.string());
  std::string failure = wait_for(child);
  return {.out = read_whole_file(folder.path() / "out"),
          .errors = read_whole_file(folder.path() / "errors"),
          .failure = std::move(failure)};
}

void write_new_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes).flush()) check(errno, "cannot write " + path.string());
}

std::string read_whole_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) check(errno, "cannot read " + path.string());
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace blockjit
