#include "codegen/spec_rules.hpp"

namespace blockjit {

Spec::Spec(const GemmSpec& spec) : fields_(Fields::checked(spec)) {}

GemmSpec Spec::gemm() const { return fields_->as<GemmSpec>(); }

void OpDescriptor<GemmSpec>::check(const GemmSpec& spec, const SpecRules& rules) {
  rules.need_size("n", spec.n, kMaxRows);
  rules.need_format("a", spec.a, spec.k);
  rules.need_quantized("b", spec.b, spec.k);
  rules.need_float("out", spec.out);
  if (spec.bias) rules.need_float("bias", *spec.bias);
}

}  // namespace blockjit
