#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"

namespace blockjit {

void Spec::Fields::reject_as(std::string_view wanted) const {
  fail(ErrorCode::invalid_spec, "the spec is of {}, not of {}", kOpNames.at(any.index()), wanted);
}

Op Spec::op() const { return static_cast<Op>(fields_->any.index()); }

std::optional<Op> op_named(std::string_view name) {
  for (std::size_t op = 0; op < kOpNames.size(); ++op) {
    if (kOpNames[op] == name) return static_cast<Op>(op);
  }
  return std::nullopt;
}

bool has_weights(const Spec& spec) {
  return std::visit(
      []<typename Fields>(const Fields&) { return OpDescriptor<Fields>::kHasWeights; },
      fields_of(spec));
}

std::vector<Spec> parts_of(const Spec& spec, Target target) {
  return std::visit(
      [&]<typename Fields>(const Fields& fields) {
        return OpDescriptor<Fields>::parts(fields, target);
      },
      fields_of(spec));
}

std::string_view cpu_only_feature(const Spec& spec) {
  return std::visit(
      []<typename Op>(const Op& fields) { return OpDescriptor<Op>::cpu_only(fields); },
      fields_of(spec));
}

std::string_view gpu_only_feature(const Spec& spec) {
  return std::visit(
      []<typename Op>(const Op& fields) { return OpDescriptor<Op>::gpu_only(fields); },
      fields_of(spec));
}

DeviceFilter::DeviceFilter(const std::vector<Spec>& list) {
  for (const Spec& spec : list) {
    has_cpu_specs_ = has_cpu_specs_ || suits(spec, false);
    has_gpu_specs_ = has_gpu_specs_ || suits(spec, true);
  }
}

Spec with_one_group(const Spec& spec) {
  if (spec.op() != Op::gemm || !spec.gemm().groups) return spec;
  GemmSpec fields = spec.gemm();
  fields.groups = 1;
  return fields;
}

MRange m_of(const Spec& spec) {
  return std::visit([](const auto& fields) { return fields.m; }, fields_of(spec));
}

std::string variant_of(const Spec& spec) {
  return std::visit([](const auto& fields) { return fields.variant; }, fields_of(spec));
}

Spec with_choice(const Spec& spec, const MRange& m, const std::string& variant) {
  const auto change = [&](auto fields) {
    fields.m = m;
    fields.variant = variant;
    return Spec(fields);
  };
  return std::visit(change, fields_of(spec));
}

}  // namespace blockjit
