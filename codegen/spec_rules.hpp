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
  /// A format that a matrix of `k` columns can have. `width` is what the spec calls those.
  void need_format(std::string_view key, const Format& format, std::int64_t k,
                   std::string_view width = "k") const;
  /// The same, with scales.
  void need_quantized(std::string_view key, const Format& format, std::int64_t k,
                      std::string_view width = "k") const;
  /// For a format that an epilogue writes. Otherwise one row's values would change another's.
  void need_one_row_blocks(std::string_view key, const Format& format) const;
  void need_gate(Gate gate, std::optional<float> limit) const;
  void need_float(std::string_view key, DType type) const;

  template <typename... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) const {
    fail(ErrorCode::invalid_spec, "{}: {}", op_, fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  std::string_view op_;
};

}  // namespace blockjit
