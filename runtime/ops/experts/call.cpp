// A layer of experts. Tokens are sorted by expert, and each pass takes a few experts' slots through
// gate and up, the gate, down, and the sum into their tokens.

#include <blockjit/experts.hpp>

#include "codegen/fail.hpp"
#include "runtime/call/workspace.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/ops/experts/routing.hpp"
#include "runtime/ops/gemm/epilogue.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit {
namespace {

constexpr WeightNames kGateUpNames{"experts: gate_up", "experts: gate_up.scales",
                                   "experts: gate_up_bias", "experts: gate_up_alpha"};
constexpr WeightNames kDownNames{"experts: down", "experts: down.scales", "experts: down_bias",
                                 "experts: down_alpha"};

/// A longer call is sorted in runs of this many tokens, which bounds its scratch. Each run reads
/// the weights again, and has enough rows to hide that.
constexpr std::int64_t kTokensInRun = 8192;

PassMatrix inner_rows(const ExpertsSpec& spec, std::int64_t rows, Carver& carver) {
  PassMatrix inner{.values = carver.matrix(spec.a.element(), rows, spec.inner), .is_of_pass = true};
  if (spec.a.scaled())
    inner.scales = carver.matrix(spec.a.scale_type(), rows, ScaleGrid(spec.a, 1, spec.inner).cols);
  return inner;
}

struct Scratch {
  Scratch(const ExpertsSpec& spec, const Kernel::State& kernel, std::int64_t m, Carver& carver)
      : tokens(std::min(m, kTokensInRun)),
        limits(tokens * spec.top_k, spec.count),
        slots(tokens, spec.top_k, carver),
        in_pass(carver.array<GroupRows>(limits.groups)),
        gate_up(kernel.parts.front(), spec.gate, limits, carver),
        down(kernel.parts.back(), Gate::none, limits, carver),
        sums(carver.floats(limits.rows, std::max(2 * spec.inner, spec.hidden))),
        inner(inner_rows(spec, limits.rows, carver)),
        totals(carver.floats(tokens, spec.hidden)) {}

  std::int64_t tokens;
  PassLimits limits;
  SortedSlots slots;
  std::span<GroupRows> in_pass;
  GroupedProduct gate_up;
  GroupedProduct down;
  RawMatrix sums;  ///< Gate and up's, and then down's.
  PassMatrix inner;
  RawMatrix totals;
};

/// A call whose arguments have passed every check.
struct Layer {
  const ExpertsSpec& spec;
  PassMatrix in;
  RawMatrix out;
  Routing routing;
  GemmWeights gate_up;
  GemmWeights down;
  RowEpilogue gate;
  CpuStage combine;

  void run(std::int64_t first_token, std::int64_t tokens, Scratch& scratch,
           Executor& executor) const {
    scratch.slots.sort(routing, first_token, tokens);
    const auto each = [&](const GroupPass& pass) {
      run_pass(pass, first_token, scratch, executor);
    };
    PassBuilder passes(scratch.in_pass, each);
    scratch.slots.each_expert([&](std::int64_t expert, std::int64_t first, std::int64_t slots) {
      passes.add(expert, first, slots);
    });
    passes.finish();
    for (std::int64_t token = 0; token < tokens; ++token) {
      if (!scratch.slots.has_slots(token)) write_zeros(first_token + token);
    }
  }

  void run_pass(const GroupPass& pass, std::int64_t first_token, const Scratch& scratch,
                Executor& executor) const {
    const PassMatrix gathered{
        .values = in.values, .scales = in.scales, .index = scratch.slots.tokens()};
    const PassMatrix sums{.values = scratch.sums, .is_of_pass = true};
    scratch.gate_up.run(pass, gate_up, gathered, sums, executor);
    gate.run(pass, scratch.sums, scratch.inner, executor);
    scratch.down.run(pass, down, scratch.inner, sums, executor);
    const common::EpilogueBlock block{
        .pass = {.row_begin = pass.groups.front().first, .rows = pass.rows},
        .sums = scratch.sums,
        .out = out,
        .slots = scratch.slots.slots(),
        .tokens = scratch.slots.tokens(),
        .totals = scratch.totals.moved(-first_token * scratch.totals.row_stride)};
    run_generated(combine.threads_for(pass.rows, executor), pass.rows, {combine.function, &block});
  }

  void write_zeros(std::int64_t token) const {
    const int size = byte_size(spec.out);
    const std::int64_t run = out.col_stride == size ? spec.hidden : 1;
    for (std::int64_t col = 0; col < spec.hidden; col += run)
      std::memset(out.at(token, col), 0, run * size);
  }
};

}  // namespace

ExpertsKernel Runtime::compile(const ExpertsSpec& spec, Device device) {
  return handle_for<ExpertsKernel>(spec, device);
}

const ExpertsSpec& ExpertsKernel::spec() const { return std::get<ExpertsSpec>(state().spec); }

std::int64_t composite_scratch(const ExpertsSpec& spec, const Kernel::State& kernel,
                               std::int64_t m) {
  Carver carver;
  const Scratch unplaced(spec, kernel, m, carver);
  return carver.used();
}

void ExpertsKernel::operator()(const ExpertsArgs& args) const {
  const ExpertsSpec& experts = spec();
  const Kernel::State& kernel = state();
  if (args.in.packed())
    fail(ErrorCode::invalid_argument, "experts: in is packed, but only weights can be");
  CallCheck call(args.workspace, device());
  const ViewCheck out = call.output("experts: out", args.out, experts.out);
  const ViewCheck in = call.input("experts: in", args.in.values(), experts.a.element());
  const std::int64_t m = in.rows_of(experts.hidden);
  out.need_shape({m, experts.hidden});
  out.need_writable();
  const GemmSpec first = gate_up_of(experts);
  const Layer layer{.spec = experts,
                    .in = {in.raw(), activation_scales(call, "experts: in.scales", args.in.scales(),
                                                       experts.a, m, experts.hidden)},
                    .out = out.raw(),
                    .routing = {call, experts, m, args.ids, args.weights},
                    .gate_up = {call, kGateUpNames, first, target(), args.gate_up,
                                args.gate_up_bias, args.gate_up_alpha},
                    .down = {call, kDownNames, down_of(experts), target(), args.down,
                             args.down_bias, args.down_alpha},
                    .gate = {kernel, first,
                             output_encode_scales(call, "experts: inner_encode_scale",
                                                  args.inner_encode_scale, first)},
                    .combine = CpuStage::of(kernel, RouteName::always, 1)};
  check_queue("experts", device(), args.executor, args.stream);
  if (m == 0) return;
  kernel.check_m(m);

  const CallWorkspace workspace(args.workspace,
                                {.op = "experts",
                                 .device = device(),
                                 .m = m,
                                 .bytes = workspace_for(composite_scratch(experts, kernel, m))});
  Carver carver(workspace.aligned().data);
  Scratch scratch(experts, kernel, m, carver);
  OpenMpExecutor openmp(kernel.num_threads);
  for (std::int64_t token = 0; token < m; token += kTokensInRun) {
    layer.run(token, std::min(m - token, kTokensInRun), scratch,
              args.executor != nullptr ? *args.executor : openmp);
  }
}

}  // namespace blockjit
