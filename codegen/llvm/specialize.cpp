#include "codegen/llvm/specialize.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/InstructionSimplify.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>

#include "codegen/llvm/checked.hpp"

namespace blockjit::ir {
namespace {

using Functions = llvm::SetVector<llvm::Function*>;

/// Folds what the constants decide, and returns whether that removed a branch. That may leave more
/// to fold.
bool fold_constants(llvm::Function& function) {
  const llvm::SimplifyQuery query(function.getParent()->getDataLayout());
  llvm::removeUnreachableBlocks(function);
  for (llvm::Instruction& step : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (llvm::Value* value = llvm::simplifyInstruction(&step, query)) {
      step.replaceAllUsesWith(value);
      if (llvm::isInstructionTriviallyDead(&step)) step.eraseFromParent();
    }
  }
  bool has_folded = false;
  for (llvm::BasicBlock& block : function) has_folded |= llvm::ConstantFoldTerminator(&block);
  return has_folded;
}

/// Inlines one level of calls, and returns whether there were any.
bool inline_calls(llvm::Function& function, Functions& kept) {
  std::vector<llvm::CallInst*> calls;
  for (llvm::Instruction& step : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&step);
    llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
    if (callee == nullptr || callee->isDeclaration()) continue;
    checked(callee->materialize());
    if (callee->hasFnAttribute(llvm::Attribute::NoInline)) {
      kept.insert(callee);
    } else {
      calls.push_back(call);
    }
  }
  // Inlining moves the rest of a block, so the last call goes first.
  for (llvm::CallInst* call : llvm::reverse(calls)) {
    llvm::InlineFunctionInfo info;
    const llvm::InlineResult result = llvm::InlineFunction(*call, info);
    if (!result.isSuccess()) {
      fail(ErrorCode::system, "LLVM could not inline: {}", result.getFailureReason());
    }
  }
  return !calls.empty();
}

}  // namespace

void bind_constant(llvm::Module& module, const std::string& name, std::string_view bytes) {
  llvm::GlobalVariable* const declared = module.getGlobalVariable(name);
  if (declared == nullptr) return;
  if (module.getDataLayout().getTypeAllocSize(declared->getValueType()) != bytes.size()) {
    fail(ErrorCode::system, "the template's {} do not have the planner's size", name);
  }
  // The module owns it.
  auto* const defined = new llvm::GlobalVariable(
      module, llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), bytes.size()),
      /*isConstant=*/true, llvm::GlobalValue::InternalLinkage,
      llvm::ConstantDataArray::getString(module.getContext(), bytes, /*AddNull=*/false));
  defined->setAlignment(declared->getAlign());
  defined->takeName(declared);
  declared->replaceAllUsesWith(defined);
  declared->eraseFromParent();
}

void specialize(llvm::Module& module, const std::set<std::string>& stages) {
  Functions kept;
  for (const std::string& stage : stages) {
    llvm::Function* function = module.getFunction(stage);
    if (function == nullptr) fail(ErrorCode::system, "the templates have no stage {}", stage);
    checked(function->materialize());
    kept.insert(function);
  }
  for (std::size_t next = 0; next < kept.size(); ++next) {
    llvm::Function& function = *kept[next];
    do {
      while (fold_constants(function)) {
      }
    } while (inline_calls(function, kept));
  }
  for (llvm::Function& function : module) {
    if (!kept.contains(&function)) {
      function.deleteBody();
    } else if (!stages.contains(function.getName().str())) {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
  checked(module.materializeAll());
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    if (function.isDeclaration() && function.use_empty()) function.eraseFromParent();
  }
}

void drop_constants(llvm::Module& module) {
  for (llvm::GlobalVariable& constant : llvm::make_early_inc_range(module.globals())) {
    constant.removeDeadConstantUsers();
    if (!constant.use_empty()) {
      fail(ErrorCode::system, "a template reads {} at run time", constant.getName().str());
    }
    constant.eraseFromParent();
  }
}

}  // namespace blockjit::ir
