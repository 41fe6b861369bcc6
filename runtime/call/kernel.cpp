#include "codegen/fail.hpp"
#include "codegen/spec_text.hpp"
#include "runtime/call/kernel_state.hpp"
#include "runtime/call/workspace.hpp"
#include "runtime/cpu/openmp_executor.hpp"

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
  if (m < 1) fail(kCode, "{}: M is {}, but must be at least 1", op(), m);
  fail(kCode, "{}: M is {}, but this handle was compiled for m={}", op(), m,
       to_string(MRange{choices.front().m.min, choices.back().m.max}));
}

void Kernel::State::run_in(Launch launch, const Workspace& workspace) const {
  check_queue(op(), device, launch.executor, launch.stream);
  if (launch.m == 0 || launch.matrices == 0) return;
  const LoadedVariant& chosen = serving(launch.m);
  const LoadedVariant& code = launch.is_aligned || !unaligned ? chosen : *unaligned;

  const bool needs_scratch = code.variant().route(launch.route, launch.m).needs_scratch;
  const std::size_t needed = needs_scratch ? workspace_for(code.variant(), launch.m) : 0;
  const CallWorkspace scratch(workspace,
                              {.op = op(), .device = device, .m = launch.m, .bytes = needed});
  launch.block.scratch = scratch.aligned().data;

  OpenMpExecutor openmp(num_threads);
  if (launch.executor == nullptr) launch.executor = &openmp;
  code.run(launch);
}

const Kernel::State& Kernel::state() const {
  if (!state_) fail(kCode, "the handle is empty; get one from compile");
  return *state_;
}

std::size_t Kernel::workspace_bytes(std::int64_t max_m) const {
  if (max_m < 0) fail(kCode, "{}: max_m is {}, which is negative", state().op(), max_m);
  std::size_t bytes = state().unaligned ? workspace_for(state().unaligned->variant(), max_m) : 0;
  for (const State::Choice& choice : state().choices) {
    if (choice.m.min > max_m) break;
    bytes = std::max(bytes, workspace_for(choice.code->variant(), std::min(max_m, choice.m.max)));
  }
  return device().is_cuda() ? std::max<std::size_t>(bytes, 1) : bytes;
}

const std::string& Kernel::variant(std::int64_t m) const {
  return state().serving(m).variant().name;
}

Device Kernel::device() const { return state().device; }

Target Kernel::target() const { return state().target; }

}  // namespace blockjit
