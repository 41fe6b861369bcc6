#include "codegen/spec_rules.hpp"

namespace blockjit {

Spec::Spec(const QuantizeSpec& spec) : fields_(Fields::checked(spec)) {}

QuantizeSpec Spec::quantize() const { return fields_->as<QuantizeSpec>(); }

void OpDescriptor<QuantizeSpec>::check(const QuantizeSpec& spec, const SpecRules& rules) {
  rules.need_float("in", spec.in);
  rules.need_quantized("out", spec.out, spec.k);
  if (spec.rounding == ScaleRounding::ceil) return;
  if (spec.rounding != ScaleRounding::floor) rules.reject("rounding is not a ScaleRounding");
  if (spec.out.scale_type() != e8m0) {
    rules.reject("rounding=floor is for e8m0 scales, but out={} has {} ones", to_string(spec.out),
                 to_string(spec.out.scale_type()));
  }
}

}  // namespace blockjit
