// The usual eager GEMM, quantize or layer of experts on the CPU, in one call from Python.
//
// A large GEMM leaves the caches cold, and PyTorch's dispatcher and the op's Python then take ten
// times as long as when warm: more than a tenth of the GEMM at M = 1. Whatever this declines,
// errors included, goes to the op in `torch.ops.blockjit`, which defines the result.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <map>

#include <blockjit/error.hpp>

#include "torch_tensors.hpp"

namespace blockjit::python {
namespace {

using nb::handle;

class Shortcut {
 public:
  nb::object gemm(handle a, handle a_scales, std::optional<std::string_view> a_format, handle b,
                  handle b_scales, std::optional<std::string_view> b_format, bool is_packed,
                  handle bias, handle alpha, handle dtype) try {
    if (torch_.exchange == nullptr || torch_.is_observed()) return nb::none();
    GemmSpec spec{.a = format_of(a_format), .b = format_of(b_format)};
    const bool is_nvfp4 = spec.a.scale_type() == e4m3 || spec.b.scale_type() == e4m3;
    if (is_nvfp4 && alpha.is_none()) return nb::none();
    const TensorView input = torch_.view(a, spec.a.element());
    const TensorView weights = torch_.view(b, is_packed ? e8m0 : spec.b.element());
    const std::size_t rank = input.shape().size();
    if (rank < 2 || weights.shape().size() != 2) return nb::none();
    spec.n = weights.shape()[0];
    spec.k = input.shape()[rank - 1];

    const nb::object out = torch_.make(input.shape(), spec.n, dtype);
    const TensorView scales = torch_.view(b_scales, spec.b.scale_type());
    const GemmArgs args{
        .a = {as_matrix(input), torch_.view(a_scales, spec.a.scale_type())},
        .b = is_packed ? Operand(packed_in(weights), scales) : Operand(weights, scales),
        .out = as_matrix(torch_.view(out, f32)),
        .bias = torch_.view(bias, f32),
        .alpha = torch_.view(alpha, f32)};
    if (!a_format) spec.a = input.dtype();
    if (!b_format) spec.b = weights.dtype();
    if (args.bias) spec.bias = args.bias.dtype();
    spec.out = args.out.dtype();
    run(spec, args);
    return out;
  } catch (const Declined&) {
    return nb::none();
  } catch (const Error&) {
    return nb::none();
  }

  /// For a format whose scales are row-major and one row high.
  nb::object quantize(handle input, std::string_view format, handle encode_scale,
                      handle static_scale, handle code_dtype, handle scale_dtype) try {
    if (torch_.exchange == nullptr || torch_.is_observed()) return nb::none();
    const Format out = format_of(format);
    if (out.block_rows() != 1 || out.layout() != ScaleLayout::rowmajor) return nb::none();
    if (out.scale_type() == e4m3 && encode_scale.is_none()) return nb::none();
    const TensorView in = torch_.view(input, f32);
    if (in.shape().size() < 2) return nb::none();
    const TensorView matrix = as_matrix(in);
    const std::int64_t k = matrix.shape()[1];
    const nb::object codes =
        torch_.make(in.shape(), k * traits(out.element()).bits / 8, code_dtype);
    const nb::object scales =
        torch_.make(matrix.shape(), (k - 1) / out.block_cols() + 1, scale_dtype);
    run(QuantizeSpec{.k = k, .in = in.dtype(), .out = out},
        QuantizeArgs{.in = matrix,
                     .out = {as_matrix(torch_.view(codes, out.element())),
                             torch_.view(scales, out.scale_type())},
                     .encode_scale = torch_.view(encode_scale, f32),
                     .static_scale = torch_.view(static_scale, f32)});
    return nb::make_tuple(codes, scales);
  } catch (const Declined&) {
    return nb::none();
  } catch (const Error&) {
    return nb::none();
  }

  nb::object experts(handle input, handle input_scales,
                     std::optional<std::string_view> input_format, handle ids, handle weights,
                     handle gate_up, handle gate_up_scales, handle down, handle down_scales,
                     std::string_view format, bool is_packed, int gate, std::optional<float> limit,
                     handle gate_up_bias, handle down_bias, handle gate_up_alpha, handle down_alpha,
                     handle inner_encode_scale, handle dtype) try {
    if (torch_.exchange == nullptr || torch_.is_observed()) return nb::none();
    const Format b = format_of(format);
    const Format a = format_of(input_format);
    const bool is_nvfp4 = a.scale_type() == e4m3 || b.scale_type() == e4m3;
    if (is_nvfp4 && (gate_up_alpha.is_none() || down_alpha.is_none())) return nb::none();
    const TensorView in = torch_.view(input, a.element());
    const TensorView chosen = torch_.view(ids, int32);
    const TensorView first = torch_.view(gate_up, is_packed ? e8m0 : b.element());
    if (in.shape().size() != 2 || chosen.shape().size() != 2 || first.shape().size() != 3)
      return nb::none();
    const auto stack = [&](const TensorView& codes, handle scales) {
      const TensorView grid = torch_.view(scales, b.scale_type());
      return is_packed ? Operand(packed_in(codes), grid) : Operand(codes, grid);
    };
    const nb::object out = torch_.make(in.shape(), in.shape()[1], dtype);
    const ExpertsArgs args{
        .in = {in, torch_.view(input_scales, a.scale_type())},
        .ids = chosen,
        .weights = torch_.view(weights, f32),
        .gate_up = stack(first, gate_up_scales),
        .down = stack(torch_.view(down, is_packed ? e8m0 : b.element()), down_scales),
        .out = torch_.view(out, f32),
        .gate_up_bias = torch_.view(gate_up_bias, f32),
        .down_bias = torch_.view(down_bias, f32),
        .gate_up_alpha = torch_.view(gate_up_alpha, f32),
        .down_alpha = torch_.view(down_alpha, f32),
        .inner_encode_scale = torch_.view(inner_encode_scale, f32)};
    ExpertsSpec spec{.count = first.shape()[0],
                     .top_k = chosen.shape()[1],
                     .hidden = in.shape()[1],
                     .inner = first.shape()[1] / 2,
                     .a = input_format ? a : Format(in.dtype()),
                     .b = b,
                     .out = args.out.dtype(),
                     .gate = static_cast<Gate>(gate),
                     .limit = limit};
    if (args.gate_up_bias) spec.bias = args.gate_up_bias.dtype();
    run(spec, args);
    return out;
  } catch (const Declined&) {
    return nb::none();
  } catch (const Error&) {
    return nb::none();
  }

 private:
  static constexpr std::size_t kMostKept = 4096;

  /// With no text, the operand is plain, and its dtype is still to be filled in.
  Format format_of(std::optional<std::string_view> text) {
    if (!text) return {};
    if (const auto found = formats_.find(*text); found != formats_.end()) return found->second;
    if (formats_.size() == kMostKept) formats_.clear();
    const Format format = Format::parse(*text);
    if (!format.scaled()) throw Declined();
    return formats_.emplace(*text, format).first->second;
  }

  template <typename Fields, typename Args>
  void run(const Fields& spec, const Args& args) {
    torch_.pass_on_threads();
    Runtime& runtime = shared_runtime();
    decltype(runtime.compile(spec)) kernel;
    {
      const nb::gil_scoped_release unlocked;
      kernel = runtime.compile(spec);
      kernel(args);
    }
    if (kernels_.size() == kMostKept) kernels_.clear();
    kernels_.try_emplace(&kernel.spec(), kernel);
  }

  Torch torch_;
  std::map<std::string, Format, std::less<>> formats_;
  /// So that the runtime finds them loaded.
  std::map<const void*, Kernel> kernels_;
};

}  // namespace

void bind_shortcut(nb::module_& module) {
  const auto any = [](const char* name) { return nb::arg(name).none(); };
  nb::class_<Shortcut>(module, "Shortcut")
      .def(nb::init())
      .def("gemm", &Shortcut::gemm, any("a"), any("a_scales"), any("a_format"), any("b"),
           any("b_scales"), any("b_format"), nb::arg("is_packed"), any("bias"), any("alpha"),
           any("dtype"))
      .def("quantize", &Shortcut::quantize, any("input"), nb::arg("format"), any("encode_scale"),
           any("static_scale"), any("code_dtype"), any("scale_dtype"))
      .def("experts", &Shortcut::experts, any("input"), any("input_scales"), any("input_format"),
           any("ids"), any("weights"), any("gate_up"), any("gate_up_scales"), any("down"),
           any("down_scales"), nb::arg("format"), nb::arg("is_packed"), nb::arg("gate"),
           any("limit"), any("gate_up_bias"), any("down_bias"), any("gate_up_alpha"),
           any("down_alpha"), any("inner_encode_scale"), any("dtype"));
}

}  // namespace blockjit::python
