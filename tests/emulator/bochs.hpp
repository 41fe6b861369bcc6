#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "codegen/temporary_folder.hpp"

namespace blockjit::test {

/// A Bochs process, steered through its debugger. Failures are `std::runtime_error`.
class Bochs {
 public:
  static constexpr std::uint64_t kMemoryBytes = std::uint64_t{512} << 20;

  /// Boots `rom` up to its first break. `cpu` holds the options of Bochs's "cpu:" line.
  Bochs(std::string_view cpu, std::span<const std::byte> rom);
  Bochs(const Bochs&) = delete;
  Bochs& operator=(const Bochs&) = delete;
  ~Bochs();

  /// Up to a page: Bochs 3.0 loads every page of a longer file at the same address.
  void write(std::uint64_t address, std::span<const std::byte> bytes);
  void read(std::uint64_t address, std::span<std::byte> bytes);
  /// Up to the next break.
  void resume() { script_ += "c\n"; }

 private:
  void start();
  void stop() const;
  void run_script();
  void await_prompt();

  TemporaryFolder folder_{"/dev/shm"};  ///< Every page passes through a file, so it is in memory.
  std::string script_;                  ///< Commands wait here until the next `read`.
  int files_ = 0;
  pid_t process_ = 0;
  int socket_ = -1;  ///< Its standard input and output.
};

}  // namespace blockjit::test
