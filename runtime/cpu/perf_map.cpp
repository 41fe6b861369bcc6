#include "runtime/cpu/perf_map.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <system_error>

#include "runtime/base/posix.hpp"

namespace blockjit {

void add_to_perf_map(const Binary& binary, std::uintptr_t base, std::string_view config,
                     const Log& log) {
  std::string lines;
  for (const Binary::Symbol& symbol : binary.symbols) {
    lines += fmt::format("{:x} {:x} blockjit {} [{}]\n", base + symbol.offset, symbol.size,
                         symbol.name, config);
  }
  const std::string path = fmt::format("/tmp/perf-{}.map", ::getpid());
  try {
    File(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, 0600).write(lines);
  } catch (const std::system_error& error) {
    log.write(LogLevel::warn, fmt::format("cannot write {}: {}", path, error.code().message()));
  }
}

}  // namespace blockjit
