// A layer's call.

#include <algorithm>

#include "codegen/fail.hpp"
#include "codegen/spec_text.hpp"
#include "models/linear/room.hpp"
#include "models/linear/state.hpp"
#include "models/linear/views.hpp"
#include "runtime/call/call_check.hpp"
#include "runtime/call/workspace.hpp"

namespace blockjit {
namespace {

using linear::InputLayout;
using linear::Room;

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

Room room_of(const Linear::State& layer, std::int64_t m) {
  Room room;
  for (const Linear::State::Step& step : layer.steps) {
    room.add(step.gemm, m);
    if (step.quantizer) room.add_quantizer(step.quantizer->kernel, m);
  }
  return room;
}

/// Returns M.
std::int64_t check(const Linear::State& layer, const LinearArgs& args) {
  check_queue("linear", layer.store.device(), args.executor, args.stream);
  CallCheck call(args.workspace, layer.store.device());
  const ViewCheck out = call.output("linear: out", args.out, layer.out);
  const std::int64_t m = call.input("linear: in", args.in, layer.in).rows_of(layer.k);
  out.need_shape({m, layer.n});
  out.need_writable();
  if (m != 0 && (m < layer.m.min || m > layer.m.max)) {
    fail(kCode, "linear: M is {}, but this layer was built for m={}", m, to_string(layer.m));
  }
  return m;
}

}  // namespace

Linear::Linear(Runtime& runtime, const LinearWeights& weights, const LinearOptions& options)
    : Linear(fused(runtime, std::vector{weights}, options)) {}

Linear Linear::fused(Runtime& runtime, const std::vector<LinearWeights>& parts,
                     const LinearOptions& options) {
  Linear layer;
  layer.state_ = std::make_shared<State>(runtime, parts, options);
  return layer;
}

void Linear::operator()(const LinearArgs& args) const {
  const State& layer = state();
  const std::int64_t m = check(layer, args);
  if (m == 0) return;
  const Room room = room_of(layer, m);
  const CallWorkspace workspace(
      args.workspace, {.op = "linear", .device = device(), .m = m, .bytes = room.bytes()});
  const Workspace scratch = room.for_kernels(workspace.aligned());

  Operand input = args.in;
  for (const State::Step& step : layer.steps) {
    if (const auto& quantizer = step.quantizer) {
      input = InputLayout(quantizer->kernel.spec(), m).in(workspace.aligned());
      quantizer->kernel({.in = args.in,
                         .out = input,
                         .encode_scale = quantizer->encode_scale,
                         .workspace = scratch,
                         .executor = args.executor,
                         .stream = args.stream,
                         .static_scale = quantizer->static_scale});
    }
    const Dims& strides = args.out.strides();
    step.gemm({.a = input,
               .b = step.weights,
               .out = linear::view_at(args.out, step.first_col * strides[1],
                                      {m, step.gemm.spec().n}, strides),
               .bias = step.bias,
               .alpha = step.alpha,
               .workspace = scratch,
               .executor = args.executor,
               .stream = args.stream});
  }
}

std::size_t Linear::workspace_bytes(std::int64_t max_m) const {
  if (max_m < 0) fail(kCode, "linear: max_m is {}, which is negative", max_m);
  return room_of(state(), std::min({max_m, state().m.max, kMaxRows})).bytes();
}

std::int64_t Linear::n() const { return state().n; }

std::int64_t Linear::k() const { return state().k; }

Device Linear::device() const { return state().store.device(); }

std::vector<Spec> Linear::specs() const {
  std::vector<Spec> specs;
  const auto add = [&](const Spec& spec) {
    const auto same = [&](const Spec& other) { return to_string(other) == to_string(spec); };
    if (std::ranges::none_of(specs, same)) specs.push_back(spec);
  };
  for (const State::Step& step : state().steps) {
    if (step.quantizer) add(step.quantizer->kernel.spec());
    add(step.gemm.spec());
  }
  return specs;
}

const Linear::State& Linear::state() const {
  if (!state_) fail(kCode, "linear: the layer is empty; build one from weights");
  return *state_;
}

}  // namespace blockjit
