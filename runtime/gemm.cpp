#include "codegen/fail.hpp"
#include "codegen/spec_text.hpp"
#include "runtime/cpu/arena.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/gemm_check.hpp"
#include "runtime/gemm_state.hpp"

namespace blockjit {
namespace {

/// With room to align it.
std::size_t workspace_for(const Variant& variant, std::int64_t m) {
  return static_cast<std::size_t>(variant.scratch_bytes(m) + kScratchAlignment - 1);
}

}  // namespace

const LoadedVariant& GemmKernel::State::serving(std::int64_t m) const {
  for (const Choice& choice : choices) {
    if (m >= choice.m.min && m <= choice.m.max) return *choice.code;
  }
  fail(ErrorCode::invalid_argument, "gemm: M is {}, but this handle was compiled for m={}", m,
       to_string(spec.m));
}

const GemmKernel::State& GemmKernel::state() const {
  if (!state_) fail(ErrorCode::invalid_argument, "gemm: the handle is empty; get one from compile");
  return *state_;
}

void GemmKernel::operator()(const GemmArgs& args) const {
  const State& self = state();
  CheckedGemm call = check_gemm(self.spec, self.target, args);
  if (call.m == 0) return;
  const LoadedVariant& code = self.serving(call.m);

  const std::size_t needed = workspace_for(code.variant(), call.m);
  Workspace workspace = args.workspace;
  std::optional<ArenaLease> arena;
  if (workspace.data == nullptr && workspace.bytes == 0) {
    workspace = arena.emplace(needed).workspace();
  } else if (workspace.data == nullptr) {
    fail(ErrorCode::invalid_argument, "gemm: workspace is a null pointer, but has {} bytes",
         workspace.bytes);
  } else if (workspace.bytes < needed) {
    fail(ErrorCode::invalid_argument, "gemm: workspace has {} bytes, but M={} needs {}",
         workspace.bytes, call.m, needed);
  }
  call.block.scratch = std::align(kScratchAlignment, 0, workspace.data, workspace.bytes);

  OpenMpExecutor openmp(self.num_threads);
  code.run(call.block, call.m, call.placement, args.executor != nullptr ? *args.executor : openmp);
}

std::size_t GemmKernel::workspace_bytes(std::int64_t max_m) const {
  if (max_m < 0) fail(ErrorCode::invalid_argument, "gemm: max_m is {}, which is negative", max_m);
  std::size_t bytes = 0;
  for (const State::Choice& choice : state().choices) {
    if (choice.m.min > max_m) break;
    bytes = std::max(bytes, workspace_for(choice.code->variant(), std::min(max_m, choice.m.max)));
  }
  return bytes;
}

const std::string& GemmKernel::variant(std::int64_t m) const {
  return state().serving(m).variant().name;
}

const GemmSpec& GemmKernel::spec() const { return state().spec; }

Target GemmKernel::target() const { return state().target; }

}  // namespace blockjit
