#pragma once

// What differs between x86 and Arm hosts.

#include <string>

#include <blockjit/error.hpp>

#include "codegen/plan.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::test {

inline constexpr bool kOnArm = kHostArchitecture == Architecture::aarch64;

/// The target that every CPU of the host's architecture runs.
inline const std::string kBaseTarget = kOnArm ? "neon" : "generic";

/// The oldest target of the host's architecture that has fast GEMMs. The tests assume that it runs.
inline const std::string kFastTarget = kOnArm ? "neon" : "avx2";

/// Whether this build can make the fast GEMMs of x86 CPUs. Only a build for Arm may be unable to.
inline bool has_xbyak() {
  if (!kOnArm) return true;
  try {
    make_plan(GemmSpec{.n = 8, .k = 64, .b = mxfp8}, Target("avx2"), Chip{});
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return false;
  }
}
inline constexpr const char* kNoXbyak = "this build has no xbyak, which makes x86's fast GEMMs";

}  // namespace blockjit::test
