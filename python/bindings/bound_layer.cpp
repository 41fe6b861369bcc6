// A quantized layer's whole call on the CPU, for an engine that never changes the weights.
//
// When a small model decodes, a GEMM takes some ten microseconds, and so does the Python around it.
// This looks at the weights once, keeps the kernels, and quantizes the input into plain memory.
// Whatever it declines, errors included, goes to the ops in Python, which define the result.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <vector>

#include <blockjit/error.hpp>

#include "torch_tensors.hpp"

namespace blockjit::python {
namespace {

using nb::handle;

/// The kernel of the last spec that it was asked for.
template <typename Fields>
class LastKernel {
 public:
  /// Call this with the GIL held.
  auto get(const Fields& spec) {
    if (spec_ != spec) {
      kernel_ = shared_runtime().compile(spec);
      spec_ = spec;
    }
    return kernel_;
  }

 private:
  std::optional<Fields> spec_;
  decltype(shared_runtime().compile(std::declval<Fields>())) kernel_;
};

class BoundLayer {
 public:
  /// `input_scale` is the input's encode scale for NVFP4, and its static scale for FP8.
  BoundLayer(handle packed, handle scales, handle alpha, handle input_scale,
             std::string_view format, std::optional<std::string_view> input_format)
      : owners_(nb::make_tuple(packed, scales, alpha, input_scale)),
        format_(Format::parse(format)) {
    if (torch_.exchange == nullptr) throw nb::type_error("BoundLayer needs PyTorch 2.10 or newer");
    const TensorView bytes = torch_.view(packed, e8m0);
    n_ = bytes.shape()[0];
    weights_ = {packed_in(bytes), torch_.view(scales, format_.scale_type())};
    alpha_ = torch_.view(alpha, f32);
    input_scale_ = torch_.view(input_scale, f32);
    if (input_format) input_format_ = Format::parse(*input_format);
  }

  nb::object operator()(handle input, handle bias) try {
    const TensorView in = torch_.view(input, f32);
    if (in.shape().size() < 2) return nb::none();
    const TensorView rows = as_matrix(in);
    const nb::object out = torch_.make(in.shape(), n_, input.attr(dtype_));
    const GemmArgs args{.a = rows,
                        .b = weights_,
                        .out = as_matrix(torch_.view(out, f32)),
                        .bias = torch_.view(bias, f32),
                        .alpha = alpha_};
    const GemmKernel gemm =
        gemm_.get({.n = n_,
                   .k = rows.shape()[1],
                   .a = input_format_.value_or(in.dtype()),
                   .b = format_,
                   .out = in.dtype(),
                   .bias = args.bias ? std::optional(args.bias.dtype()) : std::nullopt});
    torch_.pass_on_threads();
    if (input_format_) {
      quantize_and_multiply(gemm, args, rows, *input_format_);
    } else {
      const nb::gil_scoped_release unlocked;
      gemm(args);
    }
    return out;
  } catch (const Declined&) {
    return nb::none();
  } catch (const Error&) {
    return nb::none();
  }

 private:
  void quantize_and_multiply(const GemmKernel& gemm, GemmArgs args, const TensorView& rows,
                             const Format& to) {
    const std::int64_t m = rows.shape()[0];
    const std::int64_t k = rows.shape()[1];
    const QuantizeKernel quantize = quantize_.get({.k = k, .in = rows.dtype(), .out = to});
    const nb::gil_scoped_release unlocked;
    // A code has at most one byte, and a scale at most four.
    const std::int64_t blocks = (k - 1) / to.block_cols() + 1;
    std::vector<std::byte> codes(m * k);
    std::vector<float> scales(m * blocks);
    args.a = {TensorView(codes.data(), to.element(), {m, k}),
              TensorView(scales.data(), to.scale_type(), {m, blocks})};
    QuantizeArgs first{.in = rows, .out = args.a};
    (alpha_ ? first.encode_scale : first.static_scale) = input_scale_;
    quantize(first);
    gemm(args);
  }

  Torch torch_;
  nb::object dtype_ = nb::steal(PyUnicode_InternFromString("dtype"));
  nb::tuple owners_;
  Format format_;
  std::optional<Format> input_format_;
  std::int64_t n_ = 0;
  Operand weights_;
  TensorView alpha_;
  TensorView input_scale_;
  LastKernel<GemmSpec> gemm_;
  LastKernel<QuantizeSpec> quantize_;
};

}  // namespace

void bind_bound_layer(nb::module_& module) {
  const auto any = [](const char* name) { return nb::arg(name).none(); };
  nb::class_<BoundLayer>(module, "BoundLayer")
      .def(nb::init<handle, handle, handle, handle, std::string_view,
                    std::optional<std::string_view>>(),
           nb::arg("packed"), nb::arg("scales"), any("alpha"), any("input_scale"),
           nb::arg("format"), any("input_format"))
      .def("__call__", &BoundLayer::operator(), nb::arg("input"), any("bias"));
}

}  // namespace blockjit::python
