#include "runtime/cpu/host.hpp"

#include <fstream>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

// The compiler's runtime asks CPUID once, and checks that the system saves the registers.
bool host_has(std::string_view feature) {
  __builtin_cpu_init();
  if (feature == "avx2") return __builtin_cpu_supports("avx2");
  if (feature == "fma") return __builtin_cpu_supports("fma");
  if (feature == "f16c") return __builtin_cpu_supports("f16c");
  return false;
}

std::string cpuinfo(const std::string& key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(key + "\t") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

}  // namespace

bool host_runs(Target target) {
  return !is_cuda(target) && std::ranges::all_of(words(target_info(target).features), host_has);
}

Target host_target(const std::optional<Target>& wanted) {
  if (wanted && is_cuda(*wanted)) {
    fail(ErrorCode::invalid_argument, "the CPU target is {}, which is a GPU's", wanted->name());
  }
  const std::vector<Target> candidates = wanted ? std::vector{*wanted} : Target::all();
  const auto best = std::find_if(candidates.rbegin(), candidates.rend(), host_runs);
  if (best != candidates.rend()) return *best;
  fail(ErrorCode::unsupported, "this CPU cannot run the target {}, which needs: {}",
       candidates.front().name(), target_info(candidates.front()).features);
}

std::string host_name() {
  static const std::string kName = fmt::format("{} (family {}, model {})", cpuinfo("model name"),
                                               cpuinfo("cpu family"), cpuinfo("model"));
  return kName;
}

Vendor host_vendor() {
  __builtin_cpu_init();
  return __builtin_cpu_is("amd") ? Vendor::amd : Vendor::other;
}

}  // namespace blockjit
