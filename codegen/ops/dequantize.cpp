#include "codegen/spec_rules.hpp"

namespace blockjit {

Spec::Spec(const DequantizeSpec& spec) : fields_(Fields::checked(spec)) {}

DequantizeSpec Spec::dequantize() const { return fields_->as<DequantizeSpec>(); }

void OpDescriptor<DequantizeSpec>::check(const DequantizeSpec& spec, const SpecRules& rules) {
  rules.need_quantized("in", spec.in, spec.k);
  rules.need_float("out", spec.out);
}

}  // namespace blockjit
