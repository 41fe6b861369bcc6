#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include <blockjit/target.hpp>

namespace blockjit {

struct TargetInfo {
  std::string_view name;
  /// What its code may use, separated by spaces. A CPU's features have LLVM's names.
  std::string_view features;

  /// A GPU's compute capability, such as 89. It is 0 for a CPU, and so are the rest.
  int sm = 0;
  /// Those of a typical card. Planning uses them in place of the real card's.
  int nominal_sms = 0;
  /// The most shared memory that a thread block can have.
  int shared_bytes = 0;
  /// The oldest NVRTC that compiles our templates for it, such as 12040 for 12.4.
  int least_nvrtc = 0;

  /// For the cost model of native kernels, what the typical card does in a cycle: one SM's
  /// multiply-adds, and the bytes that all read from the L2 cache and from memory.
  int multiply_rate = 0;
  int l2_rate = 0;
  int memory_rate = 0;
};

const TargetInfo& target_info(Target target);

bool has_feature(Target target, std::string_view feature);

inline bool is_cuda(Target target) { return target_info(target).sm != 0; }

/// Whether the driver finishes the compiling, for whatever card it has.
inline bool is_ptx(Target target) { return target.name().starts_with("compute_"); }

/// The oldest driver that loads what an NVRTC makes: for a cubin, any of its major version that
/// knows the card. From sm_100 on, a card's first driver came with its first NVRTC.
inline int least_driver(Target target, int nvrtc) {
  const TargetInfo& gpu = target_info(target);
  return is_ptx(target) ? nvrtc
                        : std::max(nvrtc / 1000 * 1000, gpu.sm >= 100 ? gpu.least_nvrtc : 0);
}

/// The target for a card, unless it is too old.
std::optional<Target> target_of_sm(int sm);

/// "12.4" for 12040.
std::string cuda_version_text(int version);

}  // namespace blockjit
