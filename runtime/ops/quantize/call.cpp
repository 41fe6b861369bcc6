#include <blockjit/quantize.hpp>

#include "codegen/fail.hpp"
#include "runtime/call/call_check.hpp"
#include "runtime/call/cast_check.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

RawMatrix static_scale_of(const CallCheck& call, const Format& format, const TensorView& view) {
  constexpr std::string_view kName = "quantize: static_scale";
  if (format.scale_type() != f32) {
    fail(kCode, "{} is given for {}, but only FP8 or int8 with f32 scales takes one", kName,
         to_string(format));
  }
  const RawMatrix given = call.input(kName, view, f32).scalar();
  if (!view.device().is_cuda()) need_usable_scale(kName, given);
  return given;
}

/// It comes last among the outputs, and first among the inputs.
RawMatrix encode_scale_of(CallCheck& call, const Format& format, const QuantizeArgs& args) {
  constexpr std::string_view kGiven = "quantize: encode_scale";
  constexpr std::string_view kComputed = "quantize: computed_encode_scale";
  if (!has_global_scale(format)) {
    need_no_global_scale(kGiven, args.encode_scale, format);
    need_no_global_scale(kComputed, args.computed_encode_scale, format);
    return {};
  }
  if (static_cast<bool>(args.encode_scale) == static_cast<bool>(args.computed_encode_scale)) {
    fail(kCode, "quantize: nvfp4 needs either encode_scale or computed_encode_scale, but has {}",
         args.encode_scale ? "both" : "neither");
  }
  if (args.encode_scale) {
    const RawMatrix given = call.input(kGiven, args.encode_scale, f32).scalar();
    if (!args.encode_scale.device().is_cuda()) need_usable_scale(kGiven, given);
    return given;
  }
  const ViewCheck computed = call.output(kComputed, args.computed_encode_scale, f32);
  computed.need_writable();
  return computed.scalar();
}

}  // namespace

QuantizeKernel Runtime::compile(const QuantizeSpec& spec, Device device) {
  return handle_for<QuantizeKernel>(spec, device);
}

const QuantizeSpec& QuantizeKernel::spec() const { return std::get<QuantizeSpec>(state().spec); }

void QuantizeKernel::operator()(const QuantizeArgs& args) const {
  const QuantizeSpec& quantize = spec();
  const Format& format = quantize.out;
  if (args.out.packed()) fail(kCode, "quantize: out is packed, but must be a view of codes");
  const ViewCheck in("quantize: in", args.in, quantize.in, device());
  const std::int64_t m = in.rows_of(quantize.k);

  CallCheck call(args.workspace, device());
  const ViewCheck codes = call.output("quantize: out", args.out.values(), format.element());
  codes.need_shape({m, quantize.k});
  codes.need_writable();
  if (m == 0) return;
  const ViewCheck scales =
      call.output("quantize: out.scales", args.out.scales(), format.scale_type());
  common::CastBlock block{.pass = {},
                          .plain = in.raw(),
                          .codes = codes.raw(),
                          .scales = scales.scales_of(format, m, quantize.k),
                          .global_scale = encode_scale_of(call, format, args)};
  if (args.static_scale) block.global_scale = static_scale_of(call, format, args.static_scale);
  scales.need_writable();
  call.need_apart("quantize: in", in.extent());

  RouteName route = RouteName::always;
  if (has_global_scale(format)) route = args.encode_scale ? RouteName::given : RouteName::computed;
  state().run({.block = block.pass,
               .m = m,
               .route = route,
               .is_aligned = is_aligned(block, quantize.in, format.element())},
              args);
}

}  // namespace blockjit
