#include "codegen/spec_rules.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/format_rules.hpp"
#include "codegen/spec_text.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

template <typename Fields>
void check(Fields& spec) {
  const SpecRules rules(OpDescriptor<Fields>::kName);
  if (spec.m.min < 1 || spec.m.max < spec.m.min || spec.m.min > kMaxRows) {
    rules.reject("m is {}, but must be from 1 to {}, the smaller end first", to_string(spec.m),
                 kMaxRows);
  }
  if constexpr (requires { spec.k; }) rules.need_size("k", spec.k, kMaxK);
  OpDescriptor<Fields>::check(spec, rules);
  spec.variant = lower_case(spec.variant);
  const auto in_name = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
  };
  if (!std::ranges::all_of(spec.variant, in_name)) {
    rules.reject("variant is {}, but a name has only letters, digits, - and _",
                 quote(spec.variant));
  }
}

}  // namespace

std::shared_ptr<const Spec::Fields> Spec::Fields::checked(AnySpec fields) {
  std::visit([](auto& spec) { check(spec); }, fields);
  return std::make_shared<const Fields>(Fields{std::move(fields)});
}

void SpecRules::need_size(std::string_view key, std::int64_t value, std::int64_t most) const {
  if (value < 1 || value > most) reject("{} is {}, but must be from 1 to {}", key, value, most);
}

void SpecRules::need_format(std::string_view key, const Format& format, std::int64_t k,
                            std::string_view width) const {
  if (const std::string fault = format_fault(format); !fault.empty()) {
    reject("{}={}: {}", key, to_string(format), fault);
  }
  if (is_fp4(format.element()) && k % format.block_cols() != 0) {
    reject("{} is {}, but {}={} needs a multiple of {}, such as {}", width, k, key,
           to_string(format), format.block_cols(), round_up(k, format.block_cols()));
  }
}

void SpecRules::need_quantized(std::string_view key, const Format& format, std::int64_t k,
                               std::string_view width) const {
  need_format(key, format, k, width);
  if (!format.scaled()) {
    reject("{} is {}, but must be quantized, such as e4m3:128x128", key, to_string(format));
  }
}

void SpecRules::need_one_row_blocks(std::string_view key, const Format& format) const {
  if (!format.scaled() || format.block_rows() == 1) return;
  reject("{} is {}, but its blocks must be one row high, as in e4m3:1x128 or e4m3:row", key,
         to_string(format));
}

void SpecRules::need_gate(Gate gate, std::optional<float> limit) const {
  if (static_cast<std::size_t>(gate) >= value_names(gate).size()) reject("gate is not a Gate");
  if (!limit) return;
  if (gate == Gate::none) reject("limit is given, but there is no gate");
  if (!std::isfinite(*limit) || *limit <= 0)
    reject("limit is {}, but must be finite and above 0", *limit);
}

void SpecRules::need_float(std::string_view key, DType type) const {
  if (!is_float(type)) reject("{} is {}, but must be f32, f16 or bf16", key, to_string(type));
}

}  // namespace blockjit
