#include "codegen/llvm/compiler.hpp"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Object/ELFObjectFile.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar.h>

#include "codegen/fail.hpp"
#include "codegen/llvm/checked.hpp"
#include "codegen/llvm/specialize.hpp"
#include "codegen/target_table.hpp"
#include "codegen/text.hpp"

namespace blockjit::ir {
namespace {

std::unique_ptr<llvm::TargetMachine> machine_for(Target target) {
  [[maybe_unused]] static const bool registered =
      !llvm::InitializeNativeTarget() && !llvm::InitializeNativeTargetAsmPrinter();
  const std::string triple = architecture() + "-unknown-linux-gnu";
  std::string error;
  const llvm::Target* generator = llvm::TargetRegistry::lookupTarget(triple, error);
  if (generator == nullptr) fail(ErrorCode::system, "LLVM cannot build for {}: {}", triple, error);

  std::string features;
  for (const std::string_view name : words(target_info(target).features)) {
    features += fmt::format("+{},", name);
  }
  return std::unique_ptr<llvm::TargetMachine>(generator->createTargetMachine(
      triple, "generic", features, llvm::TargetOptions(), llvm::Reloc::PIC_));
}

std::unique_ptr<llvm::Module> parse(const std::string& source, llvm::LLVMContext& context) {
  llvm::SMDiagnostic error;
  auto module = llvm::parseAssemblyString(source, error, context);
  if (!module) {
    fail(ErrorCode::system, "{} cannot read line {} of a template, {}: {}", compiler_name(),
         error.getLineNo(), quote(error.getLineContents()), error.getMessage().str());
  }
  return module;
}

void verify(const llvm::Module& module) {
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(module, &stream)) fail(ErrorCode::system, "invalid IR: {}", faults);
}

/// The tables of types and formats point at functions, and are unused once all is folded.
void drop_unused_tables(llvm::Module& module) {
  for (bool dropped = true; std::exchange(dropped, false);) {
    for (llvm::GlobalVariable& table : llvm::make_early_inc_range(module.globals())) {
      table.removeDeadConstantUsers();
      if (!table.use_empty()) continue;
      table.eraseFromParent();
      dropped = true;
    }
  }
}

// The templates are vector code already. These few passes give the speed of -O3 in far less time.
void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createInstructionCombiningPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createLoopUnrollPass(2, /*OnlyWhenForced=*/true));
  passes.add(llvm::createInstructionCombiningPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.run(module);
  drop_unused_tables(module);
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

std::vector<Binary::Symbol> functions_of(const std::string& code) {
  const auto object = checked(llvm::object::ObjectFile::createELFObjectFile({code, "kernel"}));
  std::vector<Binary::Symbol> functions;
  for (const llvm::object::ELFSymbolRef symbol : object->symbols()) {
    const std::string name = checked(symbol.getName()).str();
    if ((checked(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0) {
      fail(ErrorCode::system, "{} made a kernel that calls {}", compiler_name(), name);
    }
    if (symbol.getELFType() != llvm::ELF::STT_FUNC) continue;
    const llvm::object::ELFSectionRef section = *checked(symbol.getSection());
    functions.push_back({.name = name,
                         .offset = section.getOffset() + checked(symbol.getValue()),
                         .size = symbol.getSize()});
  }
  std::ranges::sort(functions, {}, &Binary::Symbol::offset);
  return functions;
}

}  // namespace

std::string compiler_name() { return "LLVM " LLVM_VERSION_STRING; }

std::string architecture() { return llvm::StringRef(LLVM_HOST_TRIPLE).split('-').first.str(); }

Binary compile(const std::string& source, const std::set<std::string>& stages, Target target) {
  const auto machine = machine_for(target);
  llvm::LLVMContext context;
  const auto module = parse(source, context);
  module->setTargetTriple(machine->getTargetTriple().str());
  module->setDataLayout(machine->createDataLayout());
  verify(*module);

  specialize(*module, stages);
  for (llvm::Function& function : *module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    function.addFnAttr("no-builtins");
    // Frames are many pages deep, and must not step over a thread's guard page.
    function.addFnAttr("probe-stack", "inline-asm");
  }
  optimize(*module, *machine);

  Binary binary{.compiler = compiler_name(), .symbols = {}, .code = emit(*module, *machine)};
  binary.symbols = functions_of(binary.code);
  return binary;
}

}  // namespace blockjit::ir
