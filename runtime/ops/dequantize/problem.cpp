#include "runtime/measure/cast_problem.hpp"
#include "runtime/ops/dequantize/reference.hpp"

namespace blockjit::measure {
namespace {

Cast::Compiled compile(Runtime& runtime, const Spec& spec, Device device) {
  const auto args_of = [](const Cast::Tensors& tensors) {
    return DequantizeArgs{
        .in = tensors.in, .out = tensors.out.values(), .decode_scale = tensors.global_scale};
  };
  return Cast::erase(runtime.compile(spec.dequantize(), device), args_of, reference::dequantize);
}

}  // namespace

std::unique_ptr<Problem> make_problem(const DequantizeSpec& spec, const Setting& setting) {
  Cast cast{.in = spec.in, .out = spec.out, .k = spec.k, .compile = compile};
  if (has_global_scale(spec.in)) cast.global_scale = 1 / kEncodeScale;
  return make_cast_problem(cast, setting);
}

}  // namespace blockjit::measure
