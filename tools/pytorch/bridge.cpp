// A C interface to the kernels and to the reference, which bridge.py loads. It serves the checks
// and the benchmark against PyTorch, and is not installed. Tensors are dense.

#include <span>
#include <string>

#include <blockjit/blockjit.hpp>

#include "codegen/any_spec.hpp"
#include "codegen/sizes.hpp"
#include "runtime/reference/elements.hpp"
#include "runtime/reference/quantize.hpp"

namespace blockjit {
namespace {

/// `Call` in bridge.py.
struct Call {
  const char* spec;
  std::int64_t m;
  void* plain;
  void* codes;
  void* scales;
  float* global_scale;
  bool computes_global_scale;
  bool by_reference;
};

Runtime& runtime() {
  static Runtime shared({.cache_dir = ""});
  return shared;
}

Operand quantized(const Call& call, const Format& format, std::int64_t k) {
  const ScaleGrid grid(format, call.m, k);
  const Dims shape = grid.swizzled() ? Dims{grid.size()} : Dims{grid.rows, grid.cols};
  return {TensorView(call.codes, format.element(), {call.m, k}),
          TensorView(call.scales, format.scale_type(), shape)};
}

TensorView global_scale(const Call& call, bool wanted) {
  return wanted && call.global_scale != nullptr ? TensorView(call.global_scale, f32, {})
                                                : TensorView();
}

void run(const Call& call, const QuantizeSpec& spec) {
  const QuantizeArgs args{.in = TensorView(call.plain, spec.in, {call.m, spec.k}),
                          .out = quantized(call, spec.out, spec.k),
                          .encode_scale = global_scale(call, !call.computes_global_scale),
                          .computed_encode_scale = global_scale(call, call.computes_global_scale)};
  call.by_reference ? reference::quantize(spec, args) : runtime().compile(spec)(args);
}

void run(const Call& call, const DequantizeSpec& spec) {
  const DequantizeArgs args{.in = quantized(call, spec.in, spec.k),
                            .out = TensorView(call.plain, spec.out, {call.m, spec.k}),
                            .decode_scale = global_scale(call, true)};
  call.by_reference ? reference::dequantize(spec, args) : runtime().compile(spec)(args);
}

DType type_named(std::string_view name) {
  for (const DType type : {f32, f16, bf16, e4m3, e2m1, e8m0}) {
    if (to_string(type) == name) return type;
  }
  throw std::invalid_argument("no such type");
}

/// Null, or the message of what `body` threw.
template <typename Body>
const char* guarded(const Body& body) {
  static std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

extern "C" BLOCKJIT_API const char* bridge_run(const void* arguments) {
  return guarded([&] {
    const Call& call = *static_cast<const Call*>(arguments);
    const Spec spec = Spec::parse(call.spec);
    spec.op() == Op::quantize ? run(call, spec.quantize()) : run(call, spec.dequantize());
  });
}

extern "C" BLOCKJIT_API const char* bridge_decode(const char* name, const std::uint32_t* bits,
                                                  double* values, std::size_t count) {
  return guarded([&] {
    const DType type = type_named(name);
    for (std::size_t i = 0; i < count; ++i) values[i] = reference::decode(type, bits[i]);
  });
}

extern "C" BLOCKJIT_API const char* bridge_encode(const char* name, const double* values,
                                                  std::uint32_t* bits, std::size_t count) {
  return guarded([&] {
    const DType type = type_named(name);
    for (std::size_t i = 0; i < count; ++i) bits[i] = reference::encode(type, values[i]);
  });
}

}  // namespace blockjit
