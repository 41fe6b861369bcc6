#include <blockjit/gemm.hpp>

#include "codegen/fail.hpp"
#include "runtime/call/call_check.hpp"
#include "runtime/cpu/packing.hpp"
#include "runtime/runtime_state.hpp"
#include "templates/common/gemm_block.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;
constexpr float kOne = 1.0F;

RawMatrix scales_of(const CallCheck& call, std::string_view name, const TensorView& view,
                    const Format& format, std::int64_t rows, std::int64_t k) {
  if (format.scaled()) {
    if (rows == 0) return {};
    return call.input(name, view, format.scale_type()).scales_of(format, rows, k);
  }
  if (view) fail(kCode, "{} is given, but {} has no scales", name, to_string(format));
  return {};
}

RawMatrix bias_of(const CallCheck& call, const GemmSpec& spec, const TensorView& view) {
  if (!spec.bias) {
    if (view) fail(kCode, "gemm: bias is given, but the spec has none; add bias=f32 to it");
    return {};
  }
  const ViewCheck bias = call.input("gemm: bias", view, *spec.bias);
  bias.need_shape({spec.n});
  return bias.raw();
}

RawMatrix alpha_of(const CallCheck& call, const GemmSpec& spec, const TensorView& view) {
  const ViewCheck alpha = call.input("gemm: alpha", view, f32);
  const Dims& shape = view.shape();
  if (shape.size() != 0 && shape != Dims{1} && shape != Dims{spec.n}) {
    fail(kCode, "gemm: alpha has shape {}, but must be [], [1] or [{}]", to_string(shape), spec.n);
  }
  return alpha.raw();
}

RouteName place_weights(const CallCheck& call, const GemmSpec& spec, Target target,
                        const Operand& weights, common::GemmBlock& block) {
  if (const auto& packed = weights.packed()) {
    block.b.data = packed_strips(*packed, target, spec);
    block.is_packed = 1;
    call.need_apart("gemm: b", Extent::of(packed->data(), packed->size()));
    return RouteName::packed;
  }
  const ViewCheck b = call.input("gemm: b", weights.values(), spec.b.element());
  b.need_shape({spec.n, spec.k});
  block.b = b.raw();
  return block.b.col_stride == 1 ? RouteName::in_place : RouteName::strided;
}

/// What a GPU's copies need of an operand.
bool is_aligned(const Format& format, const RawMatrix& values, const RawMatrix& scales,
                std::int64_t rows, std::int64_t k) {
  const bool has_aligned_scales = format.layout() != ScaleLayout::swizzled ||
                                  reinterpret_cast<std::uintptr_t>(scales.data) % 16 == 0;
  return has_aligned_scales && has_aligned_rows(values, byte_size(format.element()), 16) &&
         has_rising_rows(values, rows, bytes_of(format.element(), k));
}

}  // namespace

GemmKernel Runtime::compile(const GemmSpec& spec, Device device) {
  return handle_for<GemmKernel>(spec, device);
}

const GemmSpec& GemmKernel::spec() const { return std::get<GemmSpec>(state().spec); }

void GemmKernel::operator()(const GemmArgs& args) const {
  const GemmSpec& gemm = spec();
  if (args.a.packed()) fail(kCode, "gemm: a is packed, but only b can be");
  const bool on_gpu = device().is_cuda();
  if (on_gpu && args.b.packed()) fail(kCode, "gemm: b is packed, but a GPU reads weights in place");
  CallCheck call(args.workspace, device());
  const ViewCheck out = call.output("gemm: out", args.out, gemm.out);
  const ViewCheck a = call.input("gemm: a", args.a.values(), gemm.a.element());
  const std::int64_t m = a.rows_of(gemm.k);
  out.need_shape({m, gemm.n});
  out.need_writable();

  common::GemmBlock block;
  block.a = a.raw();
  block.out = out.raw();
  block.a_scales = scales_of(call, "gemm: a.scales", args.a.scales(), gemm.a, m, gemm.k);
  const RouteName placement = place_weights(call, gemm, target(), args.b, block);
  block.b_scales = scales_of(call, "gemm: b.scales", args.b.scales(), gemm.b, gemm.n, gemm.k);
  block.bias = bias_of(call, gemm, args.bias);
  if (args.alpha) {
    block.alpha = alpha_of(call, gemm, args.alpha);
  } else if (!on_gpu) {
    block.alpha.data = &kOne;
  }
  state().run({.block = block.pass,
               .m = m,
               .route = on_gpu ? RouteName::always : placement,
               .is_aligned = is_aligned(gemm.a, block.a, block.a_scales, m, gemm.k) &&
                             is_aligned(gemm.b, block.b, block.b_scales, gemm.n, gemm.k)},
              args);
}

}  // namespace blockjit
