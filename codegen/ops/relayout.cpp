#include "codegen/spec_rules.hpp"

namespace blockjit {

Spec::Spec(const RelayoutSpec& spec) : fields_(Fields::checked(spec)) {}

RelayoutSpec Spec::relayout() const { return fields_->as<RelayoutSpec>(); }

void OpDescriptor<RelayoutSpec>::check(const RelayoutSpec& spec, const SpecRules& rules) {
  rules.need_quantized("in", spec.in, spec.k);
  rules.need_quantized("out", spec.out, spec.k);
  if (spec.in.with_layout(spec.out.layout()) != spec.out) {
    rules.reject("in={} and out={} must differ only in their scale layout", to_string(spec.in),
                 to_string(spec.out));
  }
}

}  // namespace blockjit
