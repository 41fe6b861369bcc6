#include <blockjit/quantize.hpp>

#include "runtime/call/call_check.hpp"
#include "runtime/call/cast_check.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

void set_global_scale(common::CastBlock& block, CallCheck& call, const Format& format,
                      const DequantizeArgs& args) {
  constexpr std::string_view kDecode = "dequantize: decode_scale";
  constexpr std::string_view kEncode = "dequantize: encode_scale";
  if (!has_global_scale(format)) {
    need_no_global_scale(kDecode, args.decode_scale, format);
    need_no_global_scale(kEncode, args.encode_scale, format);
    return;
  }
  if (static_cast<bool>(args.decode_scale) == static_cast<bool>(args.encode_scale)) {
    fail(kCode, "dequantize: nvfp4 needs either decode_scale or encode_scale, but has {}",
         args.decode_scale ? "both" : "neither");
  }
  block.divides = args.encode_scale ? 1 : 0;
  block.global_scale = args.encode_scale ? call.input(kEncode, args.encode_scale, f32).scalar()
                                         : call.input(kDecode, args.decode_scale, f32).scalar();
}

}  // namespace

DequantizeKernel Runtime::compile(const DequantizeSpec& spec, Device device) {
  return handle_for<DequantizeKernel>(spec, device);
}

const DequantizeSpec& DequantizeKernel::spec() const {
  return std::get<DequantizeSpec>(state().spec);
}

void DequantizeKernel::operator()(const DequantizeArgs& args) const {
  const DequantizeSpec& dequantize = spec();
  const Format& format = dequantize.in;
  if (args.in.packed()) fail(kCode, "dequantize: in is packed, but must be a view of codes");
  CallCheck call(args.workspace, device());
  const ViewCheck out = call.output("dequantize: out", args.out, dequantize.out);
  const ViewCheck codes = call.input("dequantize: in", args.in.values(), format.element());
  const std::int64_t m = codes.rows_of(dequantize.k);
  out.need_shape({m, dequantize.k});
  out.need_writable();
  if (m == 0) return;

  const ViewCheck scales =
      call.input("dequantize: in.scales", args.in.scales(), format.scale_type());
  common::CastBlock block{.pass = {},
                          .plain = out.raw(),
                          .codes = codes.raw(),
                          .scales = scales.scales_of(format, m, dequantize.k),
                          .global_scale = {}};
  set_global_scale(block, call, format, args);
  state().run({.block = block.pass,
               .m = m,
               .is_aligned = is_aligned(block, dequantize.out, format.element())},
              args);
}

}  // namespace blockjit
