#include "runtime/cpu/host.hpp"

#include <fmt/ranges.h>

#include <fstream>
#include <system_error>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"

namespace blockjit {
namespace {

std::string cpuinfo(const std::string& key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(key + "\t") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

bool is_amd() {
#ifdef __x86_64__
  __builtin_cpu_init();
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

}  // namespace

bool Host::has_features_of(Target target) const {
  return target_info(target).architecture == architecture &&
         std::ranges::all_of(llvm_features(target), has);
}

Chip Host::chip(Target target) const {
  if (target_info(target).architecture != architecture) return {};
  if (architecture == Architecture::aarch64) return {.has_vnni = has("dotprod")};
  return {.is_amd = is_amd(),
          .has_vnni = has(has_feature(target, Feature::avx512f) ? "avx512vnni" : "avxvnni")};
}

HostTarget Host::choose(const std::optional<Target>& wanted) const {
  if (wanted && is_cuda(*wanted)) {
    fail(ErrorCode::invalid_argument, "the CPU target is {}, which is a GPU's", wanted->name());
  }
  if (wanted && target_info(*wanted).architecture != architecture) {
    fail(ErrorCode::unsupported, "this CPU cannot run the target {}, which is for {} and not {}",
         wanted->name(), name_of(target_info(*wanted).architecture), name_of(architecture));
  }
  if (wanted && !has_features_of(*wanted)) {
    std::vector<std::string_view> missing = llvm_features(*wanted);
    std::erase_if(missing, has);
    fail(ErrorCode::unsupported,
         "this CPU cannot run the target {}, as it or its operating system lacks: {}",
         wanted->name(), fmt::join(missing, " "));
  }
  std::vector<Target> targets = Target::all();
  std::erase_if(targets, [&](Target target) { return !has_features_of(target); });
  const Target best = wanted.value_or(targets.back());
  const int refusal = has_feature(best, Feature::amx_tile) ? request_tiles() : 0;
  if (refusal == 0) return {.target = best};
  const Target next = *(std::ranges::find(targets, best) - 1);
  return {.target = next,
          .warning =
              fmt::format("the system refused AMX's tiles ({}), so the CPU target is {}. They need "
                          "room on every alternate signal stack",
                          std::system_category().message(refusal), next.name())};
}

bool host_runs(Target target) {
  return Host::here().has_features_of(target) && host_target(target) == target;
}

std::string host_name() {
  // On Arm, Linux gives no name, but the numbers of the maker and of the core's design.
  static const std::string kName =
      kHostArchitecture == Architecture::aarch64
          ? fmt::format("Arm (implementer {}, part {})", cpuinfo("CPU implementer"),
                        cpuinfo("CPU part"))
          : fmt::format("{} (family {}, model {})", cpuinfo("model name"), cpuinfo("cpu family"),
                        cpuinfo("model"));
  return kName;
}

}  // namespace blockjit
