// The target in BLOCKJIT_CPU_TARGET as a place, under Bochs, and the main function of its tests.

#include "tests/emulator/guest.hpp"
#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {

const std::vector<Place>& places() {
  static const Target target = emulated_target();
  static Guest guest(target, emulates_vnni());
  static const std::vector<Place> all{{&runtime_for(target), Device::cpu()}};
  return all;
}

bool is_simulated() { return true; }

}  // namespace blockjit::test

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  // These are far too large for a quick run. They still run natively on each target that the host
  // has.
  if (!blockjit::test::full_run()) {
    std::string filter = GTEST_FLAG_GET(filter);
    filter += filter.find('-') == std::string::npos ? '-' : ':';
    GTEST_FLAG_SET(filter, filter +
                               "*F16AndBf16*:*BypassesTheCache*:*OutputsRound*:*TinyRagged*:*"
                               "Fp4ShapesAreRightInEvery*:Layers/*:Linear.*");
  }
  return RUN_ALL_TESTS();
}
