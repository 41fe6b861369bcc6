#include "tests/emulator/bochs.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>

#include "runtime/base/posix.hpp"

namespace blockjit::test {
namespace {

void save(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  File(path, O_WRONLY | O_CREAT | O_TRUNC, 0600)
      .write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

Bochs::Bochs(std::string_view cpu, std::span<const std::byte> rom) {
  save(folder_.path() / "rom", rom);
  std::ofstream(folder_.path() / "bochsrc") << fmt::format(
      "cpu: {0}, reset_on_triple_fault=0\n"
      "memory: guest={1}, host={1}\n"
      "romimage: file=rom\n"
      "vgaromimage: file=vgabios\n"
      "vga: update_freq=1\n"
      "display_library: term\n"
      "plugin_ctrl: speaker=0, parallel=0, serial=0, gameport=0\n"
      "sound: driver=dummy\n"
      "magic_break: enabled=1\n"
      "log: log\n"
      "panic: action=fatal\n"
      "info: action=ignore\n",
      cpu, kMemoryBytes >> 20);
  // Otherwise readline searches an ever longer history for each command.
  std::ofstream(folder_.path() / "inputrc") << "set history-size 0\n";
  // It must have one, but nothing calls it.
  save(folder_.path() / "vgabios", std::array<std::byte, 512>{});
  start();
  try {
    await_prompt();
    resume();
  } catch (...) {
    stop();
    throw;
  }
}

Bochs::~Bochs() { stop(); }

void Bochs::start() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  process_ = ::fork();
  if (process_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(ends[1], stream);
    if (::chdir(folder_.path().c_str()) == 0) {
      ::execlp("env", "env", "TERM=dumb", "INPUTRC=inputrc", BLOCKJIT_BOCHS, "-q", "-dbg", "-f",
               "bochsrc", nullptr);
    }
    ::_exit(127);
  }
  ::close(ends[1]);
  socket_ = ends[0];
}

void Bochs::stop() const {
  ::close(socket_);
  if (process_ <= 0) return;
  ::kill(process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
}

void Bochs::write(std::uint64_t address, std::span<const std::byte> bytes) {
  const std::string file = std::to_string(files_++);
  save(folder_.path() / file, bytes);
  script_ += fmt::format("loadmem \"{}\" {:#x}\n", file, address);
}

void Bochs::read(std::uint64_t address, std::span<std::byte> bytes) {
  const std::filesystem::path memory = folder_.path() / "memory";
  std::filesystem::remove(memory);
  script_ += fmt::format("writemem \"memory\" {:#x} {}\n", address, bytes.size());
  run_script();
  const std::string found = File(memory, O_RDONLY).read(bytes.size());
  if (found.size() != bytes.size()) throw std::runtime_error("Bochs gave too little of its memory");
  std::ranges::copy(std::as_bytes(std::span(found)), bytes.begin());
}

// The debugger reads a file far faster than its prompt, where it echoes each character.
void Bochs::run_script() {
  constexpr std::string_view kCommand = "source s\n";
  save(folder_.path() / "s", std::as_bytes(std::span(script_)));
  script_.clear();
  files_ = 0;
  ::send(socket_, kCommand.data(), kCommand.size(), MSG_NOSIGNAL);
  await_prompt();
}

void Bochs::await_prompt() {
  std::string output;
  while (!output.ends_with("> ") || output.find("<bochs:") == std::string::npos) {
    std::array<char, 4096> piece{};
    const ssize_t count = ::read(socket_, piece.data(), piece.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw std::runtime_error("Bochs has ended, after this:\n" + output);
    output.append(piece.data(), count);
  }
}

}  // namespace blockjit::test
