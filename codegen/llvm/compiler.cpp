#include "codegen/llvm/compiler.hpp"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar.h>

#include <mutex>

#include "codegen/fail.hpp"
#include "codegen/llvm/checked.hpp"
#include "codegen/llvm/object.hpp"
#include "codegen/llvm/specialize.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::ir {
namespace {

std::unique_ptr<llvm::TargetMachine> machine_for(const std::string& triple,
                                                 const std::vector<std::string_view>& names) {
  register_architectures();
  std::string error;
  const llvm::Target* generator = llvm::TargetRegistry::lookupTarget(triple, error);
  if (generator == nullptr) fail(ErrorCode::system, "LLVM cannot build for {}: {}", triple, error);

  std::string features;
  for (const std::string_view name : names) {
    features += fmt::format("+{},", name);
  }
  return std::unique_ptr<llvm::TargetMachine>(generator->createTargetMachine(
      triple, "generic", features, llvm::TargetOptions(), llvm::Reloc::PIC_));
}

std::unique_ptr<llvm::Module> specialized_module(const Program& program,
                                                 llvm::LLVMContext& context) {
  // A function is read from the bitcode only if this spec reaches it.
  auto module = checked(llvm::getLazyBitcodeModule({program.bitcode, "template"}, context));
  for (const auto& [name, bytes] : program.constants) bind_constant(*module, name, bytes);
  specialize(*module, program.stages);
  for (llvm::Function& function : *module) {
    if (function.isDeclaration()) continue;
    // Clang marked it for the baseline CPU. Without the marks, it is for the machine that compiles
    // it.
    for (const char* mark : {"target-cpu", "target-features", "tune-cpu", "min-legal-vector-width"})
      function.removeFnAttr(mark);
    if (!program.tuned_for.empty()) function.addFnAttr("tune-cpu", program.tuned_for);
    // Frames are many pages deep, and must not step over a thread's guard page.
    function.addFnAttr("probe-stack", "inline-asm");
  }
  return module;
}

// The templates are vector code already. These few passes give the speed of -O3 in far less time.
void optimize(const Program& program, llvm::Module& module, const llvm::TargetIRAnalysis& costs) {
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(costs));
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createInstructionCombiningPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createLoopUnrollPass(2, /*OnlyWhenForced=*/true));
  if (program.has_register_arrays) {
    passes.add(llvm::createCFGSimplificationPass());
    passes.add(llvm::createSROAPass());
    passes.add(llvm::createEarlyCSEPass());
  }
  passes.add(llvm::createInstructionCombiningPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.run(module);
  drop_constants(module);
}

std::string emit(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    fail(ErrorCode::system, "{} cannot write objects", compiler_name());
  }
  passes.run(module);
  return std::string(object);
}

}  // namespace

// Both at once, since no thread may read LLVM's list of them while another adds to it.
void register_architectures() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

std::string compiler_name() { return "LLVM " LLVM_VERSION_STRING; }

std::string specialized_ir(const Program& program) {
  llvm::LLVMContext context;
  const auto module = specialized_module(program, context);
  optimize(program, *module, llvm::TargetIRAnalysis());
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  return text;
}

Binary compile(const Program& program, Target target) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  const auto module = specialized_module(program, context);
  std::vector<std::string_view> features = llvm_features(target);
  features.insert(features.end(), program.chip_features.begin(), program.chip_features.end());
  const auto machine = machine_for(module->getTargetTriple(), features);
  optimize(program, *module, machine->getTargetIRAnalysis());

  Binary binary{.compiler = compiler_name(), .symbols = {}, .code = emit(*module, *machine)};
  ObjectContents object = contents_of(binary.code, *program.stages.begin());
  if (!object.undefined.empty())
    fail(ErrorCode::system, "{} made a kernel that calls {}", compiler_name(),
         object.undefined.front());
  binary.symbols = std::move(object.functions);
  return binary;
}

}  // namespace blockjit::ir
