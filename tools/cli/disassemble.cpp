#include "tools/cli/disassemble.hpp"

#include <fmt/format.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstPrinter.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/MCTargetOptions.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "codegen/llvm/compiler.hpp"
#include "codegen/target_table.hpp"
#include "codegen/temporary_folder.hpp"
#include "tools/cli/program.hpp"

namespace blockjit::cli {
namespace {

template <typename T>
std::unique_ptr<T> owned(T* made) {
  return std::unique_ptr<T>(made);
}

std::string disassemble_cuda(const Binary& binary, Target target) {
  if (is_ptx(target)) return binary.code.substr(0, binary.code.find('\0'));
  const TemporaryFolder folder;
  const std::filesystem::path cubin = folder.path() / "kernel.cubin";
  write_new_file(cubin, binary.code);
  return run_program(find_cuda_program("nvdisasm"), {"--print-code", cubin});
}

}  // namespace

std::string disassemble(const Binary& binary, Target target) {
  if (is_cuda(target)) return disassemble_cuda(binary, target);
  const bool is_x86 = target_info(target).architecture == Architecture::x86_64;
  constexpr unsigned kIntelSyntax = 1;
  ir::register_architectures();
  LLVMInitializeX86Disassembler();
  LLVMInitializeAArch64Disassembler();
  const llvm::Triple triple(triple_of(target));
  std::string error;
  const llvm::Target* machine = llvm::TargetRegistry::lookupTarget(triple.str(), error);
  if (machine == nullptr) throw std::runtime_error(error);
  const auto registers = owned(machine->createMCRegInfo(triple.str()));
  const auto syntax = owned(machine->createMCAsmInfo(*registers, triple.str(), {}));
  const auto features =
      owned(machine->createMCSubtargetInfo(triple.str(), "", is_x86 ? "" : "+all"));
  const auto opcodes = owned(machine->createMCInstrInfo());
  llvm::MCContext context(triple, syntax.get(), registers.get(), features.get());
  const auto decoder = owned(machine->createMCDisassembler(*features, context));
  const auto printer = owned(machine->createMCInstPrinter(triple, is_x86 ? kIntelSyntax : 0,
                                                          *syntax, *opcodes, *registers));
  printer->setPrintBranchImmAsAddress(true);
  printer->setPrintImmHex(true);

  const llvm::ArrayRef code(reinterpret_cast<const std::uint8_t*>(binary.code.data()),
                            binary.code.size());
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (const Binary::Symbol& symbol : binary.symbols) {
    stream << symbol.name << ":\n";
    const std::uint64_t end = symbol.offset + symbol.size;
    for (std::uint64_t at = symbol.offset, size = 0; at < end; at += size) {
      llvm::MCInst instruction;
      if (decoder->getInstruction(instruction, size, code.slice(at, end - at), at, llvm::nulls()) !=
          llvm::MCDisassembler::Success) {
        throw std::runtime_error(
            fmt::format("{} has no valid instruction at {:#x}", symbol.name, at));
      }
      stream << fmt::format("{:8x} ", at);
      // An x86 branch counts from the next instruction.
      printer->printInst(&instruction, is_x86 ? at + size : at, "", *features, stream);
      stream << '\n';
    }
  }
  std::ranges::replace(text, '\t', ' ');
  return text;
}

}  // namespace blockjit::cli
