#include "codegen/spec_rules.hpp"

#include <algorithm>

#include "codegen/fail.hpp"
#include "codegen/format_rules.hpp"
#include "codegen/sizes.hpp"
#include "codegen/spec_text.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

class Rules {
 public:
  explicit Rules(std::string_view op) : op_(op) {}

  template <typename Fields>
  void operator()(Fields& spec) const {
    if (spec.m.min < 1 || spec.m.max < spec.m.min || spec.m.min > kMaxRows) {
      reject("m is {}, but must be from 1 to {}, the smaller end first", to_string(spec.m),
             kMaxRows);
    }
    need_size("k", spec.k, kMaxK);
    check(spec);
    spec.variant = lower_case(spec.variant);
    const auto in_name = [](char c) {
      return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
    };
    if (!std::ranges::all_of(spec.variant, in_name)) {
      reject("variant is {}, but a name has only letters, digits, - and _", quote(spec.variant));
    }
  }

 private:
  void check(const GemmSpec& spec) const {
    need_size("n", spec.n, kMaxRows);
    need_format("a", spec.a, spec.k);
    need_quantized("b", spec.b, spec.k);
    need_float("out", spec.out);
    if (spec.bias) need_float("bias", *spec.bias);
  }

  void check(const QuantizeSpec& spec) const {
    need_float("in", spec.in);
    need_quantized("out", spec.out, spec.k);
    if (spec.rounding == ScaleRounding::ceil) return;
    if (spec.rounding != ScaleRounding::floor) reject("rounding is not a ScaleRounding");
    if (spec.out.scale_type() != e8m0) {
      reject("rounding=floor is for e8m0 scales, but out={} has {} ones", to_string(spec.out),
             to_string(spec.out.scale_type()));
    }
  }

  void check(const DequantizeSpec& spec) const {
    need_quantized("in", spec.in, spec.k);
    need_float("out", spec.out);
  }

  void check(const RelayoutSpec& spec) const {
    need_quantized("in", spec.in, spec.k);
    need_quantized("out", spec.out, spec.k);
    if (spec.in.with_layout(spec.out.layout()) != spec.out) {
      reject("in={} and out={} must differ only in their scale layout", to_string(spec.in),
             to_string(spec.out));
    }
  }

  void need_size(std::string_view name, std::int64_t value, std::int64_t most) const {
    if (value < 1 || value > most) reject("{} is {}, but must be from 1 to {}", name, value, most);
  }

  void need_format(std::string_view name, const Format& format, std::int64_t k) const {
    if (const std::string fault = format_fault(format); !fault.empty()) {
      reject("{}={}: {}", name, to_string(format), fault);
    }
    if (format.element() == e2m1 && k % format.block_cols() != 0) {
      reject("k is {}, but {}={} needs a multiple of {}, such as {}", k, name, to_string(format),
             format.block_cols(), round_up(k, format.block_cols()));
    }
  }

  void need_quantized(std::string_view name, const Format& format, std::int64_t k) const {
    need_format(name, format, k);
    if (!format.scaled()) {
      reject("{} is {}, but must be quantized, such as e4m3:128x128", name, to_string(format));
    }
  }

  void need_float(std::string_view name, DType type) const {
    if (!is_float(type)) reject("{} is {}, but must be f32, f16 or bf16", name, to_string(type));
  }

  template <typename... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) const {
    fail(ErrorCode::invalid_spec, "{}: {}", op_, fmt::format(message, std::forward<Args>(args)...));
  }

  std::string_view op_;
};

}  // namespace

AnySpec checked(AnySpec spec) {
  std::visit(Rules(kOpNames.at(spec.index())), spec);
  return spec;
}

}  // namespace blockjit
