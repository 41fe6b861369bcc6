#include "models/linear/part.hpp"

#include <cmath>
#include <cstring>

#include "codegen/fail.hpp"
#include "codegen/format_rules.hpp"
#include "models/linear/views.hpp"
#include "runtime/base/view_check.hpp"
#include "runtime/cuda/host_copy.hpp"

namespace blockjit::linear {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

/// NVFP4's global scale for one operand, as it was given.
struct GivenScale {
  double value = 1;
  bool encodes = false;

  [[nodiscard]] double encode() const { return encodes ? value : 1 / value; }
  [[nodiscard]] double decode() const { return encodes ? 1 / value : value; }
};

/// The two fields that may hold it.
struct ScaleFields {
  std::string owner;  ///< Such as "linear: ".
  std::string prefix;
  TensorView decode;
  TensorView encode;

  [[nodiscard]] std::string given_name() const {
    return owner + prefix + (encode ? "encode_scale" : "decode_scale");
  }

  void need_none(const Format& format) const {
    if (!decode && !encode) return;
    fail(kCode, "{} is given, but {} has no global scale", given_name(), to_string(format));
  }

  [[nodiscard]] GivenScale read() const {
    const bool is_input = !prefix.empty();
    if (static_cast<bool>(decode) == static_cast<bool>(encode)) {
      fail(kCode,
           "{0}{1}decode_scale and {1}encode_scale are both {2}, but nvfp4 needs one of them{3}. "
           "ModelOpt stores the first as {4}, and compressed-tensors the second as {5}",
           owner, prefix, decode ? "given" : "missing", is_input ? " to quantize its input" : "",
           is_input ? "input_scale" : "weight_scale_2",
           is_input ? "input_global_scale" : "weight_global_scale");
    }
    const std::string name = given_name();
    const TensorView& view = encode ? encode : decode;
    static_cast<void>(ViewCheck(name, view, f32, view.device()).scalar());
    float value = 0;
    std::memcpy(&value, cuda::HostCopy(view).view().data(), sizeof value);
    // amax / 2688 is 0 for weights that are all zero.
    const bool may_be_zero = !is_input && !encode;
    const bool is_usable = (value >= 0x1p-118F && value <= 0x1p118F) || (may_be_zero && value == 0);
    if (!is_usable) {
      fail(kCode, "{} is {}, but must be from 2^-118 to 2^118", name, value);
    }
    return {.value = value, .encodes = static_cast<bool>(encode)};
  }
};

void check_format(const std::string& name, const Format& format) {
  if (const std::string fault = format_fault(format); !fault.empty()) {
    fail(kCode, "{}format is {}: {}", name, to_string(format), fault);
  }
  if (!format.scaled()) {
    fail(kCode, "{}format is {}, but must be quantized, such as e4m3:128x128 or nvfp4", name,
         to_string(format));
  }
}

void check_codes(const std::string& name, const TensorView& codes, const Format& format) {
  const ViewCheck check(name, codes, format.element(), codes.device());
  const Dims& shape = codes.shape();
  if (shape.size() != 2 || shape[0] < 1 || shape[0] > kMaxRows || shape[1] < 1 ||
      shape[1] > kMaxK) {
    fail(kCode, "{} has shape {}, but must be [n, k], from [1, 1] to [{}, {}]", name,
         to_string(shape), kMaxRows, kMaxK);
  }
  if (is_fp4(format.element()) && shape[1] % format.block_cols() != 0) {
    fail(kCode,
         "{} has shape {}, but {} needs k to be a multiple of {}; shapes count elements, "
         "not bytes",
         name, to_string(shape), to_string(format), format.block_cols());
  }
}

TensorView scale_grid(const std::string& name, const LinearWeights& weights) {
  const TensorView& scales = weights.scales;
  const Dims& shape = weights.codes.shape();
  const RawMatrix raw = ViewCheck(name, scales, weights.format.scale_type(), scales.device())
                            .scales_of(weights.format, shape[0], shape[1]);
  const ScaleGrid grid(weights.format, shape[0], shape[1]);
  if (grid.swizzled()) return view_at(scales, 0, {grid.size()}, {});
  const int size = byte_size(scales.dtype());
  return view_at(scales, 0, {grid.rows, grid.cols}, {raw.row_stride / size, raw.col_stride / size});
}

Slice checked_slice(const std::string& name, const std::optional<Slice>& given,
                    std::int64_t extent) {
  const Slice slice = given.value_or(Slice{.end = extent});
  if (slice.begin >= 0 && slice.begin < slice.end && slice.end <= extent) return slice;
  fail(kCode, "{} is from {} to {}, but must be a part of 0 to {} that is not empty", name,
       slice.begin, slice.end, extent);
}

TensorView sliced_bias(const std::string& name, const TensorView& bias, std::int64_t whole_n,
                       const Slice& n) {
  if (!is_float(bias.dtype())) {
    fail(kCode, "{} has dtype {}, but must be f32, f16 or bf16", name, to_string(bias.dtype()));
  }
  ViewCheck(name, bias, bias.dtype(), bias.device()).need_shape({whole_n});
  return view_at(bias, n.begin * bias.strides()[0], {length(n)}, bias.strides());
}

}  // namespace

InputQuantization input_quantization(bool quantize_input, bool int8_input) {
  if (quantize_input && int8_input)
    fail(kCode, "quantize_input and int8_input are both set, but a layer can do only one");
  if (int8_input) return InputQuantization::to_int8;
  return quantize_input ? InputQuantization::like_weights : InputQuantization::none;
}

std::optional<Format> input_format(const Format& weights, InputQuantization how) {
  if (how == InputQuantization::none) return std::nullopt;
  if (how == InputQuantization::to_int8)
    return is_fp4(weights.element()) ? std::optional(int8_block) : std::nullopt;
  if (is_fp4(weights.element())) return weights.with_layout(ScaleLayout::rowmajor);
  return fp8_block(1, weights.block_cols())
      .with_scale_type(weights.scale_type() == e8m0 ? e8m0 : f32);
}

Part::Part(const std::string& name, const LinearWeights& weights, InputQuantization quantize_input)
    : format(weights.format) {
  check_format(name, format);
  check_codes(name + "codes", weights.codes, format);
  scales = scale_grid(name + "scales", weights);

  const std::int64_t whole_n = weights.codes.shape()[0];
  whole_k = weights.codes.shape()[1];
  n = checked_slice(name + "n", weights.n, whole_n);
  k = checked_slice(name + "k", weights.k, whole_k);
  const std::int64_t block = format.block_cols();
  if (is_fp4(format.element()) && (k.begin % block != 0 || k.end % block != 0)) {
    fail(kCode, "{}k is from {} to {}, but {} can be cut only at multiples of {}", name, k.begin,
         k.end, to_string(format), block);
  }
  const Dims& strides = weights.codes.strides();
  codes = view_at(weights.codes, n.begin * strides[0] + k.begin * strides[1],
                  {length(n), length(k)}, strides);
  if (weights.bias) bias = sliced_bias(name + "bias", weights.bias, whole_n, n);
  if (k.begin != 0) bias = {};

  if (const auto of_input = input_format(format, quantize_input)) input = {.format = *of_input};
  const ScaleFields of_weights{name, "", weights.decode_scale, weights.encode_scale};
  const ScaleFields of_input{name, "input_", weights.input_decode_scale,
                             weights.input_encode_scale};
  if (!has_global_scale(format)) {
    of_weights.need_none(format);
    const bool is_static = is_fp8(format.element()) && of_input.decode && !of_input.encode;
    if (!is_static) {
      of_input.need_none(format);
    } else if (input) {
      input = {.format = input->format.with_scale_type(f32),
               .static_scale = static_cast<float>(of_input.read().decode())};
    }
    return;
  }
  double product = of_weights.read().decode();
  if (input && has_global_scale(input->format)) {
    const GivenScale scale = of_input.read();
    input->encode_scale = static_cast<float>(scale.encode());
    product *= scale.decode();
  }
  if (product != 0 && (product < 0x1p-126 || product > 0x1p127)) {
    fail(kCode, "{} and the input's give a factor of {}, which f32 cannot hold",
         of_weights.given_name(), product);
  }
  alpha = static_cast<float>(product);
}

}  // namespace blockjit::linear
