#pragma once

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"

namespace blockjit {

/// The checks from which an op builds its `OpDescriptor::check`. Each throws `invalid_spec`, with
/// the op's name and the key's.
class SpecRules {
 public:
  explicit SpecRules(std::string_view op) : op_(op) {}

  void need_size(std::string_view key, std::int64_t value, std::int64_t most) const;
  /// A format that a matrix of `k` columns can have.
  void need_format(std::string_view key, const Format& format, std::int64_t k) const;
  /// The same, with scales.
  void need_quantized(std::string_view key, const Format& format, std::int64_t k) const;
  void need_float(std::string_view key, DType type) const;

  template <typename... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) const {
    fail(ErrorCode::invalid_spec, "{}: {}", op_, fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  std::string_view op_;
};

}  // namespace blockjit
