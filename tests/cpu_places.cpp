#include <cstdlib>

#include "runtime/cpu/host.hpp"
#include "tests/support/gemm_case.hpp"

namespace blockjit::test {

const std::vector<Place>& places() {
  static const std::vector<Place> all = [] {
    std::vector<Place> found;
    for (const Target target : Target::all()) {
      if (host_runs(target)) found.push_back({&runtime_for(target), Device::cpu()});
    }
    return found;
  }();
  return all;
}

// tests/aarch64/run.sh sets this for qemu.
bool is_simulated() { return std::getenv("BLOCKJIT_TEST_EMULATED") != nullptr; }

}  // namespace blockjit::test
