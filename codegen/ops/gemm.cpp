#include "codegen/spec_rules.hpp"

namespace blockjit {

Spec::Spec(const GemmSpec& spec) : fields_(Fields::checked(spec)) {}

GemmSpec Spec::gemm() const { return fields_->as<GemmSpec>(); }

void OpDescriptor<GemmSpec>::check(const GemmSpec& spec, const SpecRules& rules) {
  rules.need_size("n", spec.n, kMaxRows);
  rules.need_format("a", spec.a, spec.k);
  rules.need_format("b", spec.b, spec.k);
  rules.need_float("out", spec.out);
  if (spec.bias) rules.need_float("bias", *spec.bias);
  if (spec.groups) rules.need_size("groups", *spec.groups, kMaxGroups);
  rules.need_gate(spec.gate, spec.limit);
  if (spec.gate != Gate::none && spec.n % 2 != 0)
    rules.reject("n is {}, but a gate needs an even number: gate's rows and up's", spec.n);
  if (has_epilogue(spec)) rules.need_size("n", spec.n, kMaxK);
  if (!spec.quantized_out) return;
  if (spec.out != f32)
    rules.reject("out is {}, but must stay f32 beside a quantized_out", to_string(spec.out));
  rules.need_quantized("out", *spec.quantized_out, out_cols(spec),
                       spec.gate == Gate::none ? "n" : "n / 2");
  rules.need_one_row_blocks("out", *spec.quantized_out);
}

std::vector<Spec> OpDescriptor<GemmSpec>::parts(const GemmSpec& spec) {
  if (!is_composite(spec)) return {};
  // A group, or the last of several passes, may have any number of rows.
  const bool keeps_m = !spec.groups && spec.m.max <= kCompositePassRows;
  std::vector<Spec> all{
      GemmSpec{.m = keeps_m ? spec.m : MRange(1, std::min(spec.m.max, kCompositePassRows)),
               .n = spec.n,
               .k = spec.k,
               .a = spec.a,
               .b = spec.b,
               .out = has_epilogue(spec) ? f32 : spec.out,
               .bias = spec.bias,
               .variant = spec.variant}};
  if (spec.quantized_out)
    all.emplace_back(QuantizeSpec{.k = out_cols(spec), .in = f32, .out = *spec.quantized_out});
  return all;
}

}  // namespace blockjit
