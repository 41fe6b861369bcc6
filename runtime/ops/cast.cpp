// The calls of quantize and dequantize.

#include <cstring>

#include <blockjit/quantize.hpp>

#include "codegen/fail.hpp"
#include "runtime/ops/call_check.hpp"
#include "runtime/ops/kernel_state.hpp"

namespace blockjit {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

void need_no_global_scale(std::string_view name, const TensorView& view, const Format& format) {
  if (view) fail(kCode, "{} is given, but {} has no global scale", name, to_string(format));
}

/// Outside this range, a finite input could give a NaN or lose a whole block.
void need_usable_scale(std::string_view name, const RawMatrix& scale) {
  float value = 0;
  std::memcpy(&value, scale.data, sizeof value);
  if (value >= 0x1p-118F && value <= 0x1p118F) return;
  fail(kCode, "{} is {}, but must be from 2^-118 to 2^118", name, value);
}

RawMatrix static_scale_of(const CallCheck& call, const Format& format, const TensorView& view) {
  constexpr std::string_view kName = "quantize: static_scale";
  if (format.scale_type() != f32) {
    fail(kCode, "{} is given for {}, but only FP8 with f32 scales takes one", kName,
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

void set_global_scale(CastBlock& block, CallCheck& call, const Format& format,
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

/// Whether every 8 elements of each side can be moved as a whole.
bool is_aligned(const CastBlock& block, DType plain, DType codes) {
  return block.plain.has_aligned_rows(byte_size(plain), 16) &&
         block.codes.has_aligned_rows(1, static_cast<int>(bytes_of(codes, 8)));
}

}  // namespace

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
  CastBlock block{.pass = {},
                  .plain = in.raw(),
                  .codes = codes.raw(),
                  .scales = scales.scales_of(format, m, quantize.k),
                  .global_scale = encode_scale_of(call, format, args)};
  if (args.static_scale) block.global_scale = static_scale_of(call, format, args.static_scale);
  scales.need_writable();
  call.need_apart("quantize: in", in.extent());

  const GlobalScale route = args.computed_encode_scale ? GlobalScale::computed : GlobalScale::given;
  state().run({.block = block.pass,
               .m = m,
               .route = static_cast<std::size_t>(route),
               .is_aligned = is_aligned(block, quantize.in, format.element())},
              args);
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
  CastBlock block{.pass = {},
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
