// The usual eager GEMM, quantize or layer of experts on the CPU, in one call from Python.
//
// A large GEMM leaves the caches cold, and PyTorch's dispatcher and the op's Python then take ten
// times as long as when warm: more than a tenth of the GEMM at M = 1. Whatever this declines,
// errors included, goes to the op in `torch.ops.blockjit`, which defines the result.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <map>

#include <blockjit/error.hpp>

#include "borrowed.hpp"

namespace blockjit::python {
namespace {

using nb::handle;
using nb::dlpack::dltensor;

/// The start of DLPack's `DLPackExchangeAPI`, in its major version 1.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  std::array<const void*, 4> unused;
  int (*describe)(void* tensor, dltensor* out);
};

struct Declined {};

struct Torch {
  nb::object module = nb::module_::import_("torch");
  nb::object tensor = module.attr("Tensor");
  nb::object parameter = module.attr("nn").attr("Parameter");
  nb::object empty = module.attr("empty");
  nb::object internals = module.attr("_C");
  nb::object get_num_threads = module.attr("get_num_threads");
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  nb::object requires_grad = nb::steal(PyUnicode_InternFromString("requires_grad"));
  nb::object forward_ad = nb::module_::import_("torch.autograd.forward_ad");
  nb::object dual_level = nb::steal(PyUnicode_InternFromString("_current_level"));
  nb::object is_neg = tensor.attr("is_neg");
  /// Each says whether some part of PyTorch must see the op.
  std::vector<nb::object> observers;
  /// Null if this PyTorch lacks anything that the shortcut needs, as those before 2.10 do.
  const Exchange* exchange = nullptr;

  Torch() {
    for (const auto& [owner, name] :
         {std::pair(internals, "_is_torch_function_mode_enabled"),
          std::pair(internals, "_len_torch_dispatch_stack"), std::pair(internals, "_is_tracing"),
          std::pair(nb::getattr(module, "autograd"), "_profiler_enabled")}) {
      if (!nb::hasattr(owner, name)) return;
      observers.push_back(owner.attr(name));
    }
    const nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
    const auto* found = static_cast<const Exchange*>(nb::borrow<nb::capsule>(capsule).data());
    if (found->major == 1 && found->describe != nullptr) exchange = found;
  }

  [[nodiscard]] bool is_observed() const {
    const auto says_so = [](const nb::object& ask) { return PyObject_IsTrue(ask().ptr()) != 0; };
    // Inside a dual level, any tensor may carry a tangent for forward-mode autograd.
    return std::ranges::any_of(observers, says_so) ||
           nb::cast<int>(forward_ad.attr(dual_level)) >= 0;
  }

  [[nodiscard]] bool records_gradient_of(handle operand) const {
    return nb::cast<bool>(operand.attr(requires_grad)) && nb::cast<bool>(is_grad_enabled());
  }
};

class Shortcut {
 public:
  nb::object gemm(handle a, handle a_scales, std::optional<std::string_view> a_format, handle b,
                  handle b_scales, std::optional<std::string_view> b_format, bool is_packed,
                  handle bias, handle alpha, handle dtype) try {
    if (torch_.exchange == nullptr || torch_.is_observed()) return nb::none();
    GemmSpec spec{.a = format_of(a_format), .b = format_of(b_format)};
    const bool is_nvfp4 = spec.a.scale_type() == e4m3 || spec.b.scale_type() == e4m3;
    if (is_nvfp4 && alpha.is_none()) return nb::none();
    const TensorView input = view(a, spec.a.element());
    const TensorView weights = view(b, is_packed ? e8m0 : spec.b.element());
    const std::size_t rank = input.shape().size();
    if (rank < 2 || weights.shape().size() != 2) return nb::none();
    spec.n = weights.shape()[0];
    spec.k = input.shape()[rank - 1];

    const nb::object out = empty(input.shape(), spec.n, dtype);
    const TensorView scales = view(b_scales, spec.b.scale_type());
    const GemmArgs args{
        .a = {as_matrix(input), view(a_scales, spec.a.scale_type())},
        .b = is_packed ? Operand(packed_in(weights), scales) : Operand(weights, scales),
        .out = as_matrix(view(out, f32)),
        .bias = view(bias, f32),
        .alpha = view(alpha, f32)};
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
    const TensorView in = view(input, f32);
    if (in.shape().size() < 2) return nb::none();
    const TensorView matrix = as_matrix(in);
    const std::int64_t k = matrix.shape()[1];
    const nb::object codes = empty(in.shape(), k * traits(out.element()).bits / 8, code_dtype);
    const nb::object scales = empty(matrix.shape(), (k - 1) / out.block_cols() + 1, scale_dtype);
    run(QuantizeSpec{.k = k, .in = in.dtype(), .out = out},
        QuantizeArgs{.in = matrix,
                     .out = {as_matrix(view(codes, out.element())), view(scales, out.scale_type())},
                     .encode_scale = view(encode_scale, f32),
                     .static_scale = view(static_scale, f32)});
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
    const TensorView in = view(input, a.element());
    const TensorView chosen = view(ids, int32);
    const TensorView first = view(gate_up, is_packed ? e8m0 : b.element());
    if (in.shape().size() != 2 || chosen.shape().size() != 2 || first.shape().size() != 3)
      return nb::none();
    const auto stack = [&](const TensorView& codes, handle scales) {
      const TensorView grid = view(scales, b.scale_type());
      return is_packed ? Operand(packed_in(codes), grid) : Operand(codes, grid);
    };
    const nb::object out = empty(in.shape(), in.shape()[1], dtype);
    const ExpertsArgs args{.in = {in, view(input_scales, a.scale_type())},
                           .ids = chosen,
                           .weights = view(weights, f32),
                           .gate_up = stack(first, gate_up_scales),
                           .down = stack(view(down, is_packed ? e8m0 : b.element()), down_scales),
                           .out = view(out, f32),
                           .gate_up_bias = view(gate_up_bias, f32),
                           .down_bias = view(down_bias, f32),
                           .gate_up_alpha = view(gate_up_alpha, f32),
                           .down_alpha = view(down_alpha, f32),
                           .inner_encode_scale = view(inner_encode_scale, f32)};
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

  [[nodiscard]] TensorView view(handle tensor, DType type) const {
    if (tensor.is_none()) return {};
    // A subclass may have no memory of its own.
    if (!tensor.type().is(torch_.tensor) && !tensor.type().is(torch_.parameter)) throw Declined();
    if (torch_.records_gradient_of(tensor)) throw Declined();
    dltensor described;
    if (torch_.exchange->describe(tensor.ptr(), &described) != 0) {
      PyErr_Clear();
      throw Declined();
    }
    if (described.device.device_type != nb::device::cpu::value) throw Declined();
    // DLPack drops the negative bit, which even a contiguous tensor can have. Bytes never do.
    if (described.dtype.bits > 8 && nb::cast<bool>(torch_.is_neg(tensor))) throw Declined();
    return view_of(described, type);
  }

  static TensorView as_matrix(const TensorView& view) {
    const Dims& shape = view.shape();
    const Dims& strides = view.strides();
    if (shape.size() == 2) return view;
    if (shape[0] != 1 && shape[1] != 1 && strides[0] != shape[1] * strides[1]) throw Declined();
    return {const_cast<void*>(view.data()),
            view.dtype(),
            {shape[0] * shape[1], shape[2]},
            {strides[shape[1] == 1 ? 0 : 1], strides[2]}};
  }

  static PackedWeights packed_in(const TensorView& bytes) {
    std::int64_t size = 1;
    for (std::size_t dim = bytes.shape().size(); dim-- > 0; size *= bytes.shape()[dim]) {
      if (bytes.strides()[dim] != size) throw Declined();
    }
    if (!bytes || bytes.dtype() != e8m0) throw Declined();
    return PackedWeights(
        {static_cast<const std::byte*>(bytes.data()), static_cast<std::size_t>(size)});
  }

  [[nodiscard]] nb::object empty(const Dims& input, std::int64_t n, handle dtype) const {
    const nb::tuple shape =
        input.size() == 2 ? nb::make_tuple(input[0], n) : nb::make_tuple(input[0], input[1], n);
    return torch_.empty(shape, nb::arg("dtype") = dtype);
  }

  template <typename Fields, typename Args>
  void run(const Fields& spec, const Args& args) {
    // On a new thread, this is what passes PyTorch's thread count on to OpenMP.
    thread_local const bool has_threads = torch_.get_num_threads().is_valid();
    static_cast<void>(has_threads);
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
