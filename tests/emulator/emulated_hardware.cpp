// In place of runtime/cpu/hardware.cpp: the library sees a CPU that has everything, and its kernels
// run on a guest.

#include "runtime/cpu/host.hpp"
#include "tests/emulator/guest.hpp"

namespace blockjit {

const Host& Host::here() {
  static const Host kHost{.has = [](std::string_view /*feature*/) { return true; },
                          .request_tiles = [] { return 0; }};
  return kHost;
}

void run_generated(Executor& /*executor*/, std::int64_t tasks, Executor::Task stage) {
  test::Guest::newest().parallel_for(tasks, stage);
}

}  // namespace blockjit
