#include <blockjit/quantize.hpp>

#include "codegen/fail.hpp"
#include "runtime/call/call_check.hpp"
#include "runtime/runtime_state.hpp"
#include "templates/common/relayout_block.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

bool is_swizzled(const Format& format) { return ScaleGrid(format, 1, 1).swizzled(); }

/// The side whose shape shows the grid, or null if both are swizzled.
const TensorView* side_with_strides(const RelayoutSpec& spec, const RelayoutArgs& args) {
  if (!is_swizzled(spec.in)) return &args.in;
  return is_swizzled(spec.out) ? nullptr : &args.out;
}

std::int64_t rows_of(const RelayoutSpec& spec, const RelayoutArgs& args) {
  if (args.m) {
    if (*args.m >= 0 && *args.m <= kMaxRows) return *args.m;
    fail(kCode, "relayout: m is {}, but must be from 0 to {}", *args.m, kMaxRows);
  }
  if (spec.m.min == spec.m.max) return spec.m.min;
  const TensorView* shown = side_with_strides(spec, args);
  if (shown == nullptr) {
    fail(kCode, "relayout: m is missing, and swizzled layouts on both sides do not show it");
  }
  // Any M that has this many rows of blocks will do, and the spec's range should hold it.
  const Dims& shape = shown->shape();
  const std::int64_t blocks = shape.size() == 0 ? 1 : shape[shape.size() == 3 ? 1 : 0];
  if (blocks == 0) return 0;
  const std::int64_t height = std::min(spec.in.block_rows(), kMaxRows);
  if (blocks > ceil_div(kMaxRows, height)) {
    fail(kCode, "relayout: the shape {} is that of a matrix of over {} rows", to_string(shape),
         kMaxRows);
  }
  return std::clamp(spec.m.min, (blocks - 1) * height + 1, blocks * height);
}

std::int64_t matrices_of(const RelayoutSpec& spec, const RelayoutArgs& args, std::int64_t m) {
  if (const TensorView* shown = side_with_strides(spec, args)) {
    return shown->shape().size() == 3 ? shown->shape()[0] : 1;
  }
  return ceil_div(element_count(args.in.shape()), ScaleGrid(spec.in, m, spec.k).size());
}

}  // namespace

RelayoutKernel Runtime::compile(const RelayoutSpec& spec, Device device) {
  return handle_for<RelayoutKernel>(spec, device);
}

const RelayoutSpec& RelayoutKernel::spec() const { return std::get<RelayoutSpec>(state().spec); }

void RelayoutKernel::operator()(const RelayoutArgs& args) const {
  const RelayoutSpec& relayout = spec();
  CallCheck call(args.workspace, device());
  const ViewCheck out = call.output("relayout: out", args.out, relayout.out.scale_type());
  const ViewCheck in = call.input("relayout: in", args.in, relayout.in.scale_type());
  if (element_count(args.in.shape()) == 0 && element_count(args.out.shape()) == 0) return;
  const std::int64_t m = rows_of(relayout, args);
  const std::int64_t matrices = m == 0 ? 1 : matrices_of(relayout, args, m);

  const ViewCheck::Stack from = in.stack_of(relayout.in, matrices, m, relayout.k);
  const ViewCheck::Stack to = out.stack_of(relayout.out, matrices, m, relayout.k);
  out.need_writable();
  common::RelayoutBlock block{.pass = {},
                              .in = from.first,
                              .out = to.first,
                              .in_stride = from.stride,
                              .out_stride = to.stride};
  state().run({.block = block.pass, .m = m, .matrices = matrices}, args);
}

}  // namespace blockjit
