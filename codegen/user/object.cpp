#include "codegen/user/object.hpp"

#include <fmt/ranges.h>
#include <llvm/Demangle/Demangle.h>

#include "codegen/llvm/object.hpp"
#include "codegen/outside_symbols.hpp"
#include "codegen/user/prelude.hpp"

namespace blockjit::user {

std::vector<Binary::Symbol> checked_functions_of(const std::string& code) {
  ir::ObjectContents object = ir::contents_of(code, kCpuStage);
  if (object.needs_start_up) {
    fail(ErrorCode::compile_failed,
         "a CPU template cannot have thread_local variables, or functions that run at start-up or "
         "at exit");
  }
  std::vector<std::string> refused;
  for (const std::string& name : object.undefined) {
    if (!is_allowed_outside_symbol(name)) refused.push_back(llvm::demangle(name));
  }
  if (refused.empty()) return std::move(object.functions);
  fail(ErrorCode::compile_failed,
       "the code needs {}, but from outside itself a CPU template may use only libm, memcpy, "
       "memmove and memset{}",
       fmt::join(refused, ", "),
       refused.front().starts_with("__trunc") || refused.front().starts_with("__extend")
           ? ". To convert 16-bit floats on every target, use blockjit::encode and decode"
           : "");
}

}  // namespace blockjit::user
