// In place of runtime/cpu/hardware.cpp: kernels run on a guest, and the library sees a CPU that has
// everything, except any VNNI that the guest lacks.

#include "codegen/target_table.hpp"
#include "runtime/cpu/host.hpp"
#include "tests/emulator/guest.hpp"

namespace blockjit {

const Host& Host::here() {
  static const bool kHasVnni =
      test::emulates_vnni() || has_feature(test::emulated_target(), Feature::vnni);
  static const Host kHost{
      .has = [](std::string_view feature) { return kHasVnni || !feature.ends_with("vnni"); },
      .request_tiles = [] { return 0; }};
  return kHost;
}

void run_generated(Executor& /*executor*/, std::int64_t tasks, Executor::Task stage) {
  test::Guest::newest().parallel_for(tasks, stage);
}

}  // namespace blockjit
