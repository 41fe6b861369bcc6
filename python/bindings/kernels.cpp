// Handles, their calls, and packing.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>

#include <blockjit/error.hpp>

#include "borrowed.hpp"

namespace blockjit::python {
namespace {

using nb::handle;
using nb::literals::operator""_a;

/// Where a call runs.
struct Queue {
  handle workspace;
  std::uintptr_t stream = 0;
};

template <typename Handle, typename Args>
void run(const Handle& kernel, Args args, Borrowed& borrowed, const Queue& queue) {
  args.workspace = borrowed.bytes("workspace", queue.workspace);
  args.stream = reinterpret_cast<void*>(queue.stream);  // NOLINT(performance-no-int-to-ptr)
  const nb::gil_scoped_release unlocked;
  kernel(args);
}

/// `codes` is a tensor, or what `pack` returned.
Operand weights(Borrowed& in, const std::array<std::string_view, 2>& names, handle codes,
                handle scales, const Format& format) {
  const TensorView grid = in.view(names[1], scales, format.scale_type());
  if (nb::isinstance<PackedWeights>(codes)) return {nb::cast<const PackedWeights&>(codes), grid};
  return {in.view(names[0], codes, format.element()), grid};
}

void gemm(const GemmKernel& kernel, handle a, handle a_scales, handle b, handle b_scales,
          handle out, handle out_scales, handle bias, handle alpha, handle group_starts,
          handle group_counts, handle out_encode_scale, handle workspace, std::uintptr_t stream) {
  const GemmSpec& spec = kernel.spec();
  const Format result = spec.quantized_out.value_or(spec.out);
  Borrowed in(stream);
  run(kernel,
      GemmArgs{.a = {in.view("gemm: a", a, spec.a.element()),
                     in.view("gemm: a.scales", a_scales, spec.a.scale_type())},
               .b = weights(in, {"gemm: b", "gemm: b.scales"}, b, b_scales, spec.b),
               .out = in.view("gemm: out", out, result.element()),
               .bias = in.view("gemm: bias", bias, spec.bias.value_or(f32)),
               .alpha = in.view("gemm: alpha", alpha, f32),
               .group_starts = in.view("gemm: group_starts", group_starts, int32),
               .group_counts = in.view("gemm: group_counts", group_counts, int32),
               .out_scales = in.view("gemm: out_scales", out_scales, result.scale_type()),
               .out_encode_scale = in.view("gemm: out_encode_scale", out_encode_scale, f32)},
      in, {workspace, stream});
}

void experts(const ExpertsKernel& kernel, handle input, handle input_scales, handle ids,
             handle router_weights, handle gate_up, handle gate_up_scales, handle down,
             handle down_scales, handle out, handle gate_up_bias, handle down_bias,
             handle gate_up_alpha, handle down_alpha, handle inner_encode_scale, handle workspace,
             std::uintptr_t stream) {
  const ExpertsSpec& spec = kernel.spec();
  const DType bias = spec.bias.value_or(f32);
  Borrowed in(stream);
  run(kernel,
      ExpertsArgs{
          .in = {in.view("experts: in", input, spec.a.element()),
                 in.view("experts: in.scales", input_scales, spec.a.scale_type())},
          .ids = in.view("experts: ids", ids, int32),
          .weights = in.view("experts: weights", router_weights, f32),
          .gate_up = weights(in, {"experts: gate_up", "experts: gate_up.scales"}, gate_up,
                             gate_up_scales, spec.b),
          .down = weights(in, {"experts: down", "experts: down.scales"}, down, down_scales, spec.b),
          .out = in.view("experts: out", out, spec.out),
          .gate_up_bias = in.view("experts: gate_up_bias", gate_up_bias, bias),
          .down_bias = in.view("experts: down_bias", down_bias, bias),
          .gate_up_alpha = in.view("experts: gate_up_alpha", gate_up_alpha, f32),
          .down_alpha = in.view("experts: down_alpha", down_alpha, f32),
          .inner_encode_scale = in.view("experts: inner_encode_scale", inner_encode_scale, f32)},
      in, {workspace, stream});
}

void quantize(const QuantizeKernel& kernel, handle input, handle codes, handle scales,
              handle encode_scale, handle computed, handle static_scale, handle workspace,
              std::uintptr_t stream) {
  const QuantizeSpec& spec = kernel.spec();
  Borrowed in(stream);
  run(kernel,
      QuantizeArgs{
          .in = in.view("quantize: in", input, spec.in),
          .out = {in.view("quantize: out", codes, spec.out.element()),
                  in.view("quantize: out.scales", scales, spec.out.scale_type())},
          .encode_scale = in.view("quantize: encode_scale", encode_scale, f32),
          .computed_encode_scale = in.view("quantize: computed_encode_scale", computed, f32),
          .static_scale = in.view("quantize: static_scale", static_scale, f32)},
      in, {workspace, stream});
}

void dequantize(const DequantizeKernel& kernel, handle codes, handle scales, handle out,
                handle decode_scale, handle encode_scale, handle workspace, std::uintptr_t stream) {
  const DequantizeSpec& spec = kernel.spec();
  Borrowed in(stream);
  run(kernel,
      DequantizeArgs{.in = {in.view("dequantize: in", codes, spec.in.element()),
                            in.view("dequantize: in.scales", scales, spec.in.scale_type())},
                     .out = in.view("dequantize: out", out, spec.out),
                     .decode_scale = in.view("dequantize: decode_scale", decode_scale, f32),
                     .encode_scale = in.view("dequantize: encode_scale", encode_scale, f32)},
      in, {workspace, stream});
}

void relayout(const RelayoutKernel& kernel, handle input, handle out, std::optional<std::int64_t> m,
              handle workspace, std::uintptr_t stream) {
  const DType type = kernel.spec().in.scale_type();
  Borrowed in(stream);
  run(kernel,
      RelayoutArgs{.in = in.view("relayout: in", input, type),
                   .out = in.view("relayout: out", out, type),
                   .m = m},
      in, {workspace, stream});
}

/// For each op, how to get its handle. `bind_handle` fills it in.
std::map<Op, std::function<nb::object(const Spec&, Device)>>& compilers() {
  static std::map<Op, std::function<nb::object(const Spec&, Device)>> all;
  return all;
}

nb::object compile(handle given, std::string_view device) {
  const Spec spec = spec_of(given);
  if (spec.op() == Op::user_template) return compile_template(spec, Device::parse(device));
  return compilers().at(spec.op())(spec, Device::parse(device));
}

/// It does not own them. Without a `size`, they are all of `memory`.
PackedWeights packed_in(handle memory, std::optional<std::size_t> size) {
  Borrowed in;
  const Workspace all = in.bytes("packed memory", memory);
  return PackedWeights(
      {static_cast<const std::byte*>(all.data), std::min(size.value_or(all.bytes), all.bytes)},
      all.device);
}

/// The library's own packed weights have them, and PyTorch's allocator does not ask.
void ask_for_huge_pages(std::span<std::byte> memory) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  void* start = memory.data();
  std::size_t size = memory.size();
  if (std::align(kHugePage, kHugePage, start, size) != nullptr)
    ::madvise(start, size - size % kHugePage, MADV_HUGEPAGE);
}

/// It packs for the device of `memory`, or else for `device`, or else for that of `codes`.
PackedWeights pack(handle codes, std::string_view format, handle memory,
                   std::optional<std::string_view> device) {
  Borrowed in;
  const DType element = Format::parse(format).element();
  const TensorView view = in.view("pack: codes", codes, element);
  if (view && view.dtype() != element) {
    throw Error(ErrorCode::invalid_argument, "pack: codes has dtype " + to_string(view.dtype()) +
                                                 ", but must be " + to_string(element));
  }
  PackOptions options;
  Device place = device ? Device::parse(*device) : view.device();
  if (!memory.is_none()) {
    const Workspace room = in.bytes("packed memory", memory);
    place = room.device;
    options.memory.emplace(static_cast<std::byte*>(room.data), room.bytes);
    if (!place.is_cuda()) ask_for_huge_pages(*options.memory);
  }
  const Runtime& runtime = shared_runtime();
  const nb::gil_scoped_release unlocked;
  return runtime.pack(view, place, options);
}

void unpack(const PackedWeights& packed, std::string_view format, handle codes) {
  Borrowed in;
  const TensorView view = in.view("unpack: codes", codes, Format::parse(format).element());
  const Runtime& runtime = shared_runtime();
  const nb::gil_scoped_release unlocked;
  runtime.unpack(packed, view);
}

/// For a view whose shape is all that matters.
constexpr std::byte kNeverRead{};

/// On the CPU, FP4 and FP8 pack alike, as bytes.
std::size_t packed_bytes(std::int64_t matrices, std::int64_t n, std::int64_t row_bytes) {
  return shared_runtime().packed_bytes(
      {&kNeverRead, e4m3, matrices == 1 ? Dims{n, row_bytes} : Dims{matrices, n, row_bytes}});
}

std::size_t gpu_packed_bytes(std::string_view format, std::int64_t matrices, std::int64_t n,
                             std::int64_t k, std::string_view device) {
  return shared_runtime().packed_bytes(
      {&kNeverRead, Format::parse(format).element(), Dims{matrices, n, k}}, Device::parse(device));
}

bool gains_by_packing(std::string_view a, std::string_view b, std::string_view device) {
  return shared_runtime().gains_by_packing(Format::parse(a), Format::parse(b),
                                           Device::parse(device));
}

auto describe_format(std::string_view text) {
  const Format format = Format::parse(text);
  const DTypeTraits& element = traits(format.element());
  return std::tuple(to_string(format), element.torch_name, element.bits, format.scaled(),
                    format.block_rows(), format.block_cols(), to_string(format.scale_type()));
}

template <typename Fields>
auto bind_handle(nb::module_& module, const char* name, Op op, Fields (Spec::*fields_of)() const) {
  using Handle = decltype(shared_runtime().compile(Fields{}));
  compilers()[op] = [fields_of](const Spec& spec, Device device) {
    Runtime& runtime = shared_runtime();
    return nb::cast([&] {
      const nb::gil_scoped_release unlocked;
      return runtime.compile((spec.*fields_of)(), device);
    }());
  };
  return nb::class_<Handle, Kernel>(module, name).def_prop_ro("spec", [](const Handle& kernel) {
    return to_string(Spec(kernel.spec()));
  });
}

}  // namespace

void bind_kernels(nb::module_& module) {
  const auto any = [](const char* name) { return nb::arg(name).none(); };
  nb::class_<Kernel>(module, "Kernel")
      .def("workspace_bytes", &Kernel::workspace_bytes, "max_m"_a)
      .def("variant", &Kernel::variant, "m"_a, any("in_place"))
      .def_prop_ro("device", [](const Kernel& kernel) { return to_string(kernel.device()); })
      .def_prop_ro("target", [](const Kernel& kernel) { return kernel.target().name(); });
  bind_handle(module, "Gemm", Op::gemm, &Spec::gemm)
      .def("run", gemm, any("a"), any("a_scales"), any("b"), any("b_scales"), any("out"),
           any("out_scales"), any("bias"), any("alpha"), any("group_starts"), any("group_counts"),
           any("out_encode_scale"), any("workspace"), "stream"_a);
  bind_handle(module, "Experts", Op::experts, &Spec::experts)
      .def("run", experts, any("input"), any("input_scales"), any("ids"), any("weights"),
           any("gate_up"), any("gate_up_scales"), any("down"), any("down_scales"), any("out"),
           any("gate_up_bias"), any("down_bias"), any("gate_up_alpha"), any("down_alpha"),
           any("inner_encode_scale"), any("workspace"), "stream"_a);
  bind_handle(module, "Quantize", Op::quantize, &Spec::quantize)
      .def("run", quantize, any("input"), any("codes"), any("scales"), any("encode_scale"),
           any("computed"), any("static_scale"), any("workspace"), "stream"_a);
  bind_handle(module, "Dequantize", Op::dequantize, &Spec::dequantize)
      .def("run", dequantize, any("codes"), any("scales"), any("out"), any("decode_scale"),
           any("encode_scale"), any("workspace"), "stream"_a);
  bind_handle(module, "Relayout", Op::relayout, &Spec::relayout)
      .def("run", relayout, any("input"), any("out"), any("m"), any("workspace"), "stream"_a);
  module.def("compile", compile, "spec"_a, "device"_a);

  nb::class_<PackedWeights>(module, "PackedWeights", "What `blockjit.pack` returns.")
      .def_prop_ro("nbytes", [](const PackedWeights& packed) { return packed.bytes().size(); })
      .def_prop_ro("device",
                   [](const PackedWeights& packed) { return to_string(packed.device()); });
  module.def("pack", pack, any("codes"), "format"_a, any("memory"), any("device"));
  module.def("packed_in", packed_in, "memory"_a, any("size"));
  module.def("unpack", unpack, "packed"_a, "format"_a, "codes"_a);
  module.def("gpu_packed_bytes", gpu_packed_bytes, "format"_a, "matrices"_a, "n"_a, "k"_a,
             "device"_a);
  module.def("gains_by_packing", gains_by_packing, "a"_a, "b"_a, "device"_a);
  module.def("packed_bytes", packed_bytes, "matrices"_a, "n"_a, "row_bytes"_a);
  module.def("describe_format", describe_format, "text"_a);
}

}  // namespace blockjit::python
