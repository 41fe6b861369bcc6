#include "tools/cli/disassemble.hpp"

#include <Zydis/Zydis.h>
#include <fmt/format.h>

#include <stdexcept>

#include "codegen/target_table.hpp"
#include "tools/cli/program.hpp"
#include "tools/temporary_folder.hpp"

namespace blockjit::cli {

std::string disassemble(const Binary& binary) {
  std::string text;
  for (const Binary::Symbol& symbol : binary.symbols) {
    text += symbol.name + ":\n";
    const std::uint64_t end = symbol.offset + symbol.size;
    ZydisDisassembledInstruction instruction;
    for (std::uint64_t at = symbol.offset; at < end; at += instruction.info.length) {
      const ZyanStatus status = ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, at,
                                                      &binary.code[at], end - at, &instruction);
      if (!ZYAN_SUCCESS(status)) {
        throw std::runtime_error(
            fmt::format("{} has no valid instruction at {:#x}", symbol.name, at));
      }
      text += fmt::format("{:8X}  {}\n", at, static_cast<const char*>(instruction.text));
    }
  }
  return text;
}

std::string disassemble_cuda(const Binary& binary, Target target) {
  if (is_ptx(target)) return binary.code.substr(0, binary.code.find('\0'));
  const TemporaryFolder folder;
  const std::filesystem::path cubin = folder.path() / "kernel.cubin";
  write_new_file(cubin, binary.code);
  return run_program(find_cuda_program("nvdisasm"), {"--print-code", cubin});
}

}  // namespace blockjit::cli
