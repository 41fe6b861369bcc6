// In place of the generator in this folder, in a build for Arm that found no xbyak.

#include "codegen/fail.hpp"
#include "codegen/x86/planner.hpp"

namespace blockjit::x86 {
namespace {

/// An x86 host would choose this back end's variants, so a folder with any others would not serve
/// it.
[[noreturn]] void refuse() {
  fail(ErrorCode::unsupported,
       "this build has no xbyak, which makes the fast GEMMs of x86 CPUs. Prewarm them on an x86 "
       "host, or rebuild with xbyak's headers, as './run build' does");
}

}  // namespace

const Backend& backend() {
  static constexpr Backend kBackend{
      .name = "x86",
      .form = CodeForm::image,
      .compiler = [](const Toolchain& /*toolchain*/) -> std::string { refuse(); },
      .serves = serves,
      .plan = [](const Spec& /*spec*/, Target /*target*/, Chip /*chip*/) -> Plan { refuse(); },
      .generate = nullptr,
      .source = nullptr};
  return kBackend;
}

}  // namespace blockjit::x86
