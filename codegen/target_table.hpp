#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/target.hpp>

namespace blockjit {

enum class Architecture { x86_64, aarch64, cuda };

#ifdef __aarch64__
inline constexpr Architecture kHostArchitecture = Architecture::aarch64;
#else
inline constexpr Architecture kHostArchitecture = Architecture::x86_64;
#endif

/// As it starts an LLVM triple, such as "aarch64".
constexpr std::string_view name_of(Architecture architecture) {
  constexpr std::array<std::string_view, 3> kNames{"x86_64", "aarch64", "cuda"};
  return kNames.at(static_cast<std::size_t>(architecture));
}

/// What a target's code may use. Planners ask for these, and never for a target's name.
enum class Feature {
  // x86-64
  avx2,
  fma,
  f16c,
  avx512f,
  avx512bw,
  avx512vl,
  avx512dq,
  vbmi,      ///< Permutes of bytes, as table lookups.
  vnni,      ///< Dot products of bytes.
  bf16_dot,  ///< Dot products of bf16.
  amx_tile,
  amx_bf16,
  // AArch64
  neon,       ///< It also converts between f16 and f32.
  neon_dot,   ///< `sdot`: dot products of bytes.
  neon_i8mm,  ///< `smmla`: products of small matrices of bytes.
  neon_bf16,  ///< `bfdot`, `bfmmla` and `bfmlal`.
  // CUDA
  ptx,            ///< The driver finishes the compiling, for whatever card it has.
  fp8_mma,        ///< `mma.sync` multiplies FP8 itself. Elsewhere it converts to f16 first.
  scaled_mma,     ///< `mma.sync` multiplies FP4 and FP8, and applies their block scales.
  wgmma,          ///< Hopper's asynchronous tensor-core instructions.
  tensor_memory,  ///< Blackwell's `tcgen05` instructions, whose sums are in tensor memory.
  /// The native GEMMs serve no M until `tune` has found them right and faster on the user's card.
  native_needs_tuning,
  clusters,          ///< Thread blocks that reach one another's shared memory.
  dependent_launch,  ///< A kernel may start before the one before it has ended.
};

class Features {
 public:
  constexpr Features(std::initializer_list<Feature> features = {}) {
    for (const Feature feature : features) flags_ |= flag(feature);
  }

  [[nodiscard]] constexpr bool has(Feature feature) const { return (flags_ & flag(feature)) != 0; }
  friend constexpr Features operator|(Features first, Features second) {
    first.flags_ |= second.flags_;
    return first;
  }

 private:
  static constexpr unsigned flag(Feature feature) { return 1U << static_cast<unsigned>(feature); }

  unsigned flags_ = 0;
};

struct TargetInfo {
  std::string_view name;
  Architecture architecture = Architecture::x86_64;
  Features features{};

  /// A GPU's compute capability, such as 89. It is 0 for a CPU, and so are the rest.
  int sm = 0;
  /// Those of a typical card. A plan uses them until it knows the real card's.
  int nominal_sms = 0;
  /// The most shared memory that a thread block can have.
  int shared_bytes = 0;
  /// The oldest NVRTC that compiles our templates for it, such as 12040 for 12.4.
  int least_nvrtc = 0;

  /// For the cost models of the native GEMMs, what the typical card does in a cycle: one SM's
  /// multiply-adds, and the bytes that all read from the L2 cache and from memory.
  int multiply_rate = 0;
  int l2_rate = 0;
  int memory_rate = 0;
  /// The SM counts of other common cards, for which those GEMMs keep variants ready. 0 for none.
  std::array<int, 2> other_sms{};
};

const TargetInfo& target_info(Target target);

inline bool has_feature(Target target, Feature feature) {
  return target_info(target).features.has(feature);
}

/// A CPU target's features as LLVM spells them, for compiling and for asking the host.
std::vector<std::string_view> llvm_features(Target target);

/// A CPU target's triple for LLVM.
inline std::string triple_of(Target target) {
  return std::string(name_of(target_info(target).architecture)) + "-unknown-linux-gnu";
}

inline bool converts_f16(Target target) {
  return has_feature(target, Feature::f16c) || has_feature(target, Feature::neon);
}

inline bool is_cuda(Target target) {
  return target_info(target).architecture == Architecture::cuda;
}
inline bool is_ptx(Target target) { return has_feature(target, Feature::ptx); }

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
