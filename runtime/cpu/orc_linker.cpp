#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include "codegen/llvm/checked.hpp"
#include "codegen/outside_symbols.hpp"
#include "runtime/base/fork_gate.hpp"
#include "runtime/cpu/loaded_code.hpp"

namespace blockjit {
namespace {

namespace orc = llvm::orc;
using ir::checked;

/// Gives an object the few functions of the process that it may call.
class OutsideSymbols final : public orc::DefinitionGenerator {
 public:
  llvm::Error tryToGenerate(orc::LookupState& /*state*/, orc::LookupKind /*kind*/,
                            orc::JITDylib& library, orc::JITDylibLookupFlags /*flags*/,
                            const orc::SymbolLookupSet& wanted) override {
    // A search of libm also covers the C library, which it depends on.
    static void* const libm = ::dlopen(LIBM_SO, RTLD_NOW | RTLD_LOCAL);
    orc::SymbolMap found;
    for (const auto& [symbol, flags] : wanted) {
      const std::string name = (*symbol).str();
      void* const address = is_allowed_outside_symbol(name) ? ::dlsym(libm, name.c_str()) : nullptr;
      if (address != nullptr)
        found[symbol] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
    }
    return found.empty() ? llvm::Error::success() : library.define(orc::absoluteSymbols(found));
  }
};

/// One object in a session of its own, so that objects share no lock and each is freed alone.
class LinkedObject {
 public:
  LinkedObject()
      : session_(checked(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer_(session_) {
    session_.setErrorReporter(
        [this](llvm::Error error) { reported_ += llvm::toString(std::move(error)); });
  }
  LinkedObject(const LinkedObject&) = delete;
  LinkedObject& operator=(const LinkedObject&) = delete;
  ~LinkedObject() {
    const ForkGate gate;  // This takes the unwinder's lock, on any thread that drops a handle.
    llvm::consumeError(session_.endSession());
  }

  /// Returns the address of `symbol`.
  std::uintptr_t link(const std::string& object, const std::string& symbol) {
    orc::JITDylib& library = session_.createBareJITDylib("kernel");
    library.addGenerator(std::make_unique<OutsideSymbols>());
    checked(layer_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    auto found = session_.lookup({&library}, symbol);
    if (found) return found->getAddress().getValue();
    fail(ErrorCode::system, "LLVM: {} {}", llvm::toString(found.takeError()), reported_);
  }

 private:
  std::string reported_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
};

}  // namespace

LoadedCode link_object(const Binary& binary, const Binary::Symbol& exported) {
  auto object = std::make_shared<LinkedObject>();
  const std::uintptr_t address = object->link(binary.code, exported.name);
  return {.owner = std::move(object), .base = address - exported.offset};
}

}  // namespace blockjit
