#include "codegen/fail.hpp"
#include "codegen/spec_text.hpp"
#include "runtime/cpu/arena.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/kernel_state.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

/// With room to align it.
std::size_t workspace_for(const Variant& variant, std::int64_t m) {
  const std::int64_t bytes = variant.scratch_bytes(m);
  return bytes == 0 ? 0 : static_cast<std::size_t>(bytes + kScratchAlignment - 1);
}

}  // namespace

const LoadedVariant& Kernel::State::serving(std::int64_t m) const {
  for (const Choice& choice : choices) {
    if (m >= choice.m.min && m <= choice.m.max) return *choice.code;
  }
  fail(kCode, "{}: M is {}, but this handle was compiled for m={}", op(), m,
       to_string(MRange{choices.front().m.min, choices.back().m.max}));
}

void Kernel::State::run(const Launch& launch) const {
  if (launch.m == 0 || launch.matrices == 0) return;
  const LoadedVariant& code = serving(launch.m);

  const std::size_t needed = workspace_for(code.variant(), launch.m);
  Workspace workspace = launch.workspace;
  std::optional<ArenaLease> arena;
  if (workspace.data == nullptr && workspace.bytes == 0) {
    if (needed > 0) workspace = arena.emplace(needed).workspace();
  } else if (workspace.data == nullptr) {
    fail(kCode, "{}: workspace is a null pointer, but has {} bytes", op(), workspace.bytes);
  } else if (workspace.bytes < needed) {
    fail(kCode, "{}: workspace has {} bytes, but M={} needs {}", op(), workspace.bytes, launch.m,
         needed);
  }
  launch.block.scratch = std::align(kScratchAlignment, 0, workspace.data, workspace.bytes);

  OpenMpExecutor openmp(num_threads);
  code.run(launch.block, launch.route, launch.m, launch.matrices,
           launch.executor != nullptr ? *launch.executor : openmp);
}

const Kernel::State& Kernel::state() const {
  if (!state_) fail(kCode, "the handle is empty; get one from compile");
  return *state_;
}

std::size_t Kernel::workspace_bytes(std::int64_t max_m) const {
  if (max_m < 0) fail(kCode, "{}: max_m is {}, which is negative", state().op(), max_m);
  std::size_t bytes = 0;
  for (const State::Choice& choice : state().choices) {
    if (choice.m.min > max_m) break;
    bytes = std::max(bytes, workspace_for(choice.code->variant(), std::min(max_m, choice.m.max)));
  }
  return bytes;
}

const std::string& Kernel::variant(std::int64_t m) const {
  return state().serving(m).variant().name;
}

Target Kernel::target() const { return state().target; }

}  // namespace blockjit
