// The two places where the library touches the CPU itself: asking what it has, and running
// generated code on it. tests/emulator/ links a file of its own in place of this one.

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/cpu/host.hpp"

namespace blockjit {
namespace {

#ifdef __aarch64__

// The kernel's hardware capabilities. LLVM reads /proc/cpuinfo, which a sandbox may hide.
bool cpu_has(std::string_view feature) {
  if (feature == "dotprod") return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  if (feature == "i8mm") return (::getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  if (feature == "bf16") return (::getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  return feature == "neon";  // Linux's ABI for AArch64 needs it.
}

int request_tile_data() { return ENOTSUP; }

#else

// LLVM asks CPUID, and checks in XCR0 that the system saves the registers.
bool cpu_has(std::string_view feature) {
  static const llvm::StringMap<bool>& features =
      *new llvm::StringMap<bool>(llvm::sys::getHostCPUFeatures());
  return features.lookup(feature);
}

int request_tile_data() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, since Linux 5.16.
  constexpr int kTileData = 18;
  static const int kError =
      ::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0 ? 0 : errno;
  return kError;
}

#endif

}  // namespace

// Never destroyed, as a runtime may be used from `atexit`.
const Host& Host::here() {
  static const Host& host = *new Host{.has = cpu_has, .request_tiles = request_tile_data};
  return host;
}

void run_generated(Executor& executor, std::int64_t tasks, Executor::Task stage) {
  executor.parallel_for(tasks, stage);
}

}  // namespace blockjit
