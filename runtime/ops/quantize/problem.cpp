#include "runtime/measure/cast_problem.hpp"
#include "runtime/ops/quantize/reference.hpp"

namespace blockjit::measure {
namespace {

Cast::Compiled compile(Runtime& runtime, const Spec& spec, Device device) {
  const auto args_of = [](const Cast::Tensors& tensors) {
    return QuantizeArgs{
        .in = tensors.in.values(), .out = tensors.out, .encode_scale = tensors.global_scale};
  };
  return Cast::erase(runtime.compile(spec.quantize(), device), args_of, reference::quantize);
}

}  // namespace

std::unique_ptr<Problem> make_problem(const QuantizeSpec& spec, const Setting& setting) {
  Cast cast{.in = spec.in, .out = spec.out, .k = spec.k, .compile = compile};
  if (has_global_scale(spec.out)) cast.global_scale = kEncodeScale;
  return make_cast_problem(cast, setting);
}

}  // namespace blockjit::measure
