#include <cstdlib>

#include "runtime/cpu/host.hpp"
#include "tests/support/gemm_case.hpp"

namespace blockjit::test {

const std::vector<Place>& places() {
  static const std::vector<Place> all = [] {
    // Each emulated CPU tries only its own target, as each has a run to itself.
    if (is_simulated()) return std::vector<Place>{{&shared_runtime(), Device::cpu()}};
    std::vector<Place> found;
    for (const Target target : Target::all()) {
      if (host_runs(target)) found.push_back({&runtime_for(target), Device::cpu()});
    }
    return found;
  }();
  return all;
}

// tests/aarch64/run.sh sets this, to run fewer and smaller cases under qemu.
bool is_simulated() { return std::getenv("BLOCKJIT_TEST_EMULATED") != nullptr; }

}  // namespace blockjit::test
