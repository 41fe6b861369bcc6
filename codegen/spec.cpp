#include <algorithm>

#include "codegen/fail.hpp"
#include "codegen/format_rules.hpp"
#include "codegen/sizes.hpp"
#include "codegen/spec_text.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

void check_size(std::string_view name, std::int64_t value, std::int64_t most) {
  if (value < 1 || value > most) {
    fail(ErrorCode::invalid_spec, "gemm: {} is {}, but must be from 1 to {}", name, value, most);
  }
}

void check_operand(std::string_view name, const Format& format, std::int64_t k) {
  if (const std::string fault = format_fault(format); !fault.empty()) {
    fail(ErrorCode::invalid_spec, "gemm: {}={}: {}", name, to_string(format), fault);
  }
  if (format.element() == e2m1 && k % format.block_cols() != 0) {
    fail(ErrorCode::invalid_spec, "gemm: k is {}, but {}={} needs a multiple of {}", k, name,
         to_string(format), format.block_cols());
  }
}

void check_float(std::string_view name, DType type) {
  if (!is_float(type)) {
    fail(ErrorCode::invalid_spec, "gemm: {} is {}, but must be f32, f16 or bf16", name,
         to_string(type));
  }
}

GemmSpec checked(GemmSpec spec) {
  if (spec.m.min < 1 || spec.m.max < spec.m.min || spec.m.min > kMaxRows) {
    fail(ErrorCode::invalid_spec, "gemm: m is {}, but must be from 1 to {}, the smaller end first",
         to_string(spec.m), kMaxRows);
  }
  check_size("n", spec.n, kMaxRows);
  check_size("k", spec.k, kMaxK);
  check_operand("a", spec.a, spec.k);
  check_operand("b", spec.b, spec.k);
  if (!spec.b.scaled()) {
    fail(ErrorCode::invalid_spec, "gemm: b is {}, but must be quantized, such as e4m3:128x128",
         to_string(spec.b));
  }
  check_float("out", spec.out);
  if (spec.bias) check_float("bias", *spec.bias);
  spec.variant = lower_case(spec.variant);
  const auto in_name = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
  };
  if (!std::ranges::all_of(spec.variant, in_name)) {
    fail(ErrorCode::invalid_spec,
         "gemm: variant is {}, but a name has only letters, digits, - and _", quote(spec.variant));
  }
  return spec;
}

}  // namespace

struct Spec::Fields {
  GemmSpec gemm;
};

Spec::Spec(const GemmSpec& gemm) : fields_(std::make_shared<Fields>(Fields{checked(gemm)})) {}

Spec Spec::parse(std::string_view text) {
  const SpecText fields(text);
  fields.allow_only({"m", "n", "k", "a", "b", "out", "bias", "variant"});
  GemmSpec spec;
  if (fields.has("m")) spec.m = fields.range("m");
  spec.n = fields.integer("n");
  spec.k = fields.integer("k");
  spec.a = fields.format("a");
  spec.b = fields.format("b");
  spec.out = fields.float_type("out");
  if (fields.has("bias")) spec.bias = fields.float_type("bias");
  if (fields.has("variant")) spec.variant = fields.word("variant");
  return spec;
}

GemmSpec Spec::gemm() const { return fields_->gemm; }

std::string to_string(const Spec& spec) {
  const GemmSpec gemm = spec.gemm();
  std::string text = "gemm";
  if (gemm.m != MRange{}) text += " m=" + to_string(gemm.m);
  text += fmt::format(" n={} k={} a={} b={} out={}", gemm.n, gemm.k, to_string(gemm.a),
                      to_string(gemm.b), to_string(gemm.out));
  if (gemm.bias) text += " bias=" + to_string(*gemm.bias);
  if (!gemm.variant.empty()) text += " variant=" + gemm.variant;
  return text;
}

}  // namespace blockjit
