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

bool is_simulated() { return false; }

void invoke(const GemmKernel& kernel, const GemmArgs& args) { kernel(args); }
void invoke(const QuantizeKernel& kernel, const QuantizeArgs& args) { kernel(args); }
void invoke(const DequantizeKernel& kernel, const DequantizeArgs& args) { kernel(args); }
void invoke(const RelayoutKernel& kernel, const RelayoutArgs& args) { kernel(args); }
void invoke(const Linear& layer, const LinearArgs& args) { layer(args); }

}  // namespace blockjit::test
