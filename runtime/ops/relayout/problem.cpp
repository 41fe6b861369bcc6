#include "runtime/measure/cast_problem.hpp"
#include "runtime/ops/relayout/reference.hpp"

namespace blockjit::measure {
namespace {

Cast::Compiled compile(Runtime& runtime, const Spec& spec, Device device) {
  const auto args_of = [](const Cast::Tensors& tensors) {
    return RelayoutArgs{.in = tensors.in.scales(), .out = tensors.out.scales(), .m = tensors.m};
  };
  return Cast::erase(runtime.compile(spec.relayout(), device), args_of,
                     [](const RelayoutSpec& fields, const RelayoutArgs& args) {
                       reference::relayout(fields, args, args.m.value_or(0), 1);
                     });
}

}  // namespace

std::unique_ptr<Problem> make_problem(const RelayoutSpec& spec, const Setting& setting) {
  Cast cast{.in = spec.in, .out = spec.out, .k = spec.k, .compile = compile};
  cast.scales_only = true;
  return make_cast_problem(cast, setting);
}

}  // namespace blockjit::measure
