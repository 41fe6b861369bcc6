#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/spec_rules.hpp"

namespace blockjit {

struct Spec::Fields {
  explicit Fields(AnySpec fields) : any(checked(std::move(fields))) {}

  template <Op kWanted>
  [[nodiscard]] auto as() const {
    if (const auto* fields = std::get_if<static_cast<std::size_t>(kWanted)>(&any)) return *fields;
    fail(ErrorCode::invalid_spec, "the spec is of {}, not of {}", kOpNames.at(any.index()),
         name_of(kWanted));
  }

  AnySpec any;
};

Spec::Spec(const GemmSpec& spec) : fields_(std::make_shared<Fields>(spec)) {}
Spec::Spec(const QuantizeSpec& spec) : fields_(std::make_shared<Fields>(spec)) {}
Spec::Spec(const DequantizeSpec& spec) : fields_(std::make_shared<Fields>(spec)) {}
Spec::Spec(const RelayoutSpec& spec) : fields_(std::make_shared<Fields>(spec)) {}

Op Spec::op() const { return static_cast<Op>(fields_->any.index()); }

GemmSpec Spec::gemm() const { return fields_->as<Op::gemm>(); }
QuantizeSpec Spec::quantize() const { return fields_->as<Op::quantize>(); }
DequantizeSpec Spec::dequantize() const { return fields_->as<Op::dequantize>(); }
RelayoutSpec Spec::relayout() const { return fields_->as<Op::relayout>(); }

std::optional<Op> op_named(std::string_view name) {
  for (std::size_t op = 0; op < kOpNames.size(); ++op) {
    if (kOpNames[op] == name) return static_cast<Op>(op);
  }
  return std::nullopt;
}

AnySpec fields_of(const Spec& spec) {
  switch (spec.op()) {
    case Op::quantize:
      return spec.quantize();
    case Op::dequantize:
      return spec.dequantize();
    case Op::relayout:
      return spec.relayout();
    case Op::gemm:
      break;
  }
  return spec.gemm();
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
