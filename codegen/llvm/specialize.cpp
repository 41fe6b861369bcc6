#include "codegen/llvm/specialize.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>

#include "codegen/fail.hpp"

namespace blockjit::ir {
namespace {

using Functions = llvm::SetVector<llvm::Function*>;

void fold_constants(llvm::Function& function) {
  const llvm::DataLayout& layout = function.getParent()->getDataLayout();
  for (llvm::Instruction& step : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (llvm::Constant* value = llvm::ConstantFoldInstruction(&step, layout)) {
      step.replaceAllUsesWith(value);
      step.eraseFromParent();
    }
  }
  for (llvm::BasicBlock& block : function) llvm::ConstantFoldTerminator(&block);
  llvm::removeUnreachableBlocks(function);
}

/// Inlines one level of calls, and returns whether there were any.
bool inline_calls(llvm::Function& function, Functions& kept) {
  std::vector<llvm::CallInst*> calls;
  for (llvm::Instruction& step : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&step);
    llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
    if (callee == nullptr || callee->isDeclaration()) continue;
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

void specialize(llvm::Module& module, const std::set<std::string>& stages) {
  Functions kept;
  for (const std::string& stage : stages) {
    llvm::Function* function = module.getFunction(stage);
    if (function == nullptr) fail(ErrorCode::system, "the templates have no stage {}", stage);
    kept.insert(function);
  }
  for (std::size_t next = 0; next < kept.size(); ++next) {
    llvm::Function& function = *kept[next];
    do {
      fold_constants(function);
    } while (inline_calls(function, kept));
  }
  for (llvm::Function& function : module) {
    if (!kept.contains(&function) && !function.isDeclaration()) function.deleteBody();
  }
}

}  // namespace blockjit::ir
