#include "tests/cuda_sim/driver/image.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "tests/cuda_sim/error.hpp"
#include "tests/cuda_sim/ptx/parser.hpp"

namespace cuda_sim {
namespace {

template <class T>
T read(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

// The section holds the PTX with a zero byte in place of each line break.
std::string embedded_ptx(const char* cubin, const Elf64_Ehdr& header) {
  const auto section = [&](int index) {
    return read<Elf64_Shdr>(cubin + header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const char* names = cubin + section(header.e_shstrndx).sh_offset;
  for (int index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr candidate = section(index);
    if (std::string_view(names + candidate.sh_name) != ".nv_debug_ptx_txt") continue;
    std::string text(cubin + candidate.sh_offset, candidate.sh_size);
    std::ranges::replace(text, '\0', '\n');
    return text;
  }
  fail(CUDA_ERROR_INVALID_IMAGE, "the cubin holds no PTX to interpret: compile it with -lineinfo");
}

// PTX 9.0 came with CUDA 13.0, 8.0 with 12.0, and so on.
int cuda_version(const PtxHeader& ptx) { return (ptx.major + 4) * 1000 + ptx.minor * 10; }

bool in_family(int sm, int device_sm) { return sm / 10 == device_sm / 10 && sm <= device_sm; }

std::string loadable_cubin(const char* cubin, int device_sm, int driver_version) {
  const auto header = read<Elf64_Ehdr>(cubin);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA ||
      header.e_shentsize != sizeof(Elf64_Shdr) || header.e_shstrndx >= header.e_shnum) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the ELF file is not a cubin");
  }
  std::string text = embedded_ptx(cubin, header);
  const PtxHeader ptx = parse_header(text);
  if (cuda_version(ptx) / 1000 > driver_version / 1000) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the cubin is from CUDA ", cuda_version(ptx) / 1000,
         ", but the driver's version is ", driver_version);
  }
  // Version 8 of the cubin ABI moved the SM up by a byte.
  const int sm = header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xFF;
  // Binary compatibility is not promised to or from Tegra's sm_87.
  const bool exact = ptx.suffix == 'a' || sm == 87 || device_sm == 87;
  if (exact ? sm != device_sm : !in_family(sm, device_sm)) {
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "a cubin for sm_", sm, ptx.suffix == 'a' ? "a" : "",
         " cannot run on sm_", device_sm);
  }
  return text;
}

}  // namespace

std::string loadable_ptx(const void* image, int device_sm, int driver_version) {
  const auto* bytes = static_cast<const char*>(image);
  if (std::strncmp(bytes, ELFMAG, SELFMAG) == 0) {
    return loadable_cubin(bytes, device_sm, driver_version);
  }
  const PtxHeader ptx = parse_header(bytes);
  if (cuda_version(ptx) > driver_version) {
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX ", ptx.major, ".", ptx.minor,
         " is too new for driver version ", driver_version);
  }
  const bool compatible = ptx.suffix == 'a'   ? ptx.sm == device_sm
                          : ptx.suffix == 'f' ? in_family(ptx.sm, device_sm)
                                              : ptx.sm <= device_sm;
  if (!compatible) {
    fail(CUDA_ERROR_INVALID_PTX, "PTX for sm_", ptx.sm, " cannot run on sm_", device_sm);
  }
  return bytes;
}

}  // namespace cuda_sim
