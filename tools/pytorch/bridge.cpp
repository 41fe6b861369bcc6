// A C interface to the reference, and to a GEMM that is called and timed in C++. bridge.py loads it
// for the checks and benchmarks. It is not installed. Tensors are dense.

#include <chrono>
#include <span>
#include <string>

#include <blockjit/blockjit.hpp>

#include "codegen/any_spec.hpp"
#include "codegen/sizes.hpp"
#include "runtime/ops/dequantize/reference.hpp"
#include "runtime/ops/quantize/reference.hpp"
#include "runtime/reference/elements.hpp"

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
};

/// `GemmCall` in bridge.py.
struct GemmCall {
  const char* spec;
  std::int64_t m;
  void* a;
  void* a_scales;
  const std::byte* b;
  std::size_t packed_bytes;  ///< 0 if `b` is in place.
  void* b_scales;
  float* alpha;
  void* out;
  double seconds;
};

TensorView scales_of(void* data, const Format& format, std::int64_t rows, std::int64_t k) {
  if (!format.scaled()) return {};
  const ScaleGrid grid(format, rows, k);
  return {data, format.scale_type(),
          grid.swizzled() ? Dims{grid.size()} : Dims{grid.rows, grid.cols}};
}

Operand quantized(const Call& call, const Format& format, std::int64_t k) {
  return {TensorView(call.codes, format.element(), {call.m, k}),
          scales_of(call.scales, format, call.m, k)};
}

void time_gemm(GemmCall& call) {
  static Runtime runtime({.cache_dir = ""});
  static GemmKernel kernel;  // So that the next call finds it loaded.
  const GemmSpec spec = Spec::parse(call.spec).gemm();
  kernel = runtime.compile(spec);
  const TensorView b_scales = scales_of(call.b_scales, spec.b, spec.n, spec.k);
  const GemmArgs args{
      .a = {TensorView(call.a, spec.a.element(), {call.m, spec.k}),
            scales_of(call.a_scales, spec.a, call.m, spec.k)},
      .b = call.packed_bytes != 0 ? Operand(PackedWeights({call.b, call.packed_bytes}), b_scales)
                                  : Operand({call.b, spec.b.element(), {spec.n, spec.k}}, b_scales),
      .out = {call.out, spec.out, {call.m, spec.n}},
      .alpha = call.alpha == nullptr ? TensorView() : TensorView(call.alpha, f32, {})};
  const auto start = std::chrono::steady_clock::now();
  kernel(args);
  call.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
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
  reference::quantize(spec, args);
}

void run(const Call& call, const DequantizeSpec& spec) {
  const DequantizeArgs args{.in = quantized(call, spec.in, spec.k),
                            .out = TensorView(call.plain, spec.out, {call.m, spec.k}),
                            .decode_scale = global_scale(call, true)};
  reference::dequantize(spec, args);
}

DType type_named(std::string_view name) {
  for (const DTypeTraits& row : kDTypes) {
    if (row.name == name) return row.type;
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

extern "C" BLOCKJIT_API const char* bridge_time_gemm(void* arguments) {
  return guarded([&] { time_gemm(*static_cast<GemmCall*>(arguments)); });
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
