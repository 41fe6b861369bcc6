#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <blockjit/spec.hpp>

namespace blockjit {

/// The words of a spec, "op key=value ...", in lower case. Faults are `invalid_spec` errors.
class SpecText {
 public:
  explicit SpecText(std::string_view text);

  [[nodiscard]] Op op() const { return op_code_; }

  /// Rejects any key that is not one of these.
  void allow_only(std::initializer_list<std::string_view> keys) const;

  [[nodiscard]] bool has(const std::string& key) const { return values_.contains(key); }
  [[nodiscard]] const std::string& word(const std::string& key) const;
  [[nodiscard]] std::int64_t integer(const std::string& key) const;
  [[nodiscard]] MRange range(const std::string& key) const;
  [[nodiscard]] Format format(const std::string& key) const;
  [[nodiscard]] DType float_type(const std::string& key) const;

 private:
  std::string op_;
  Op op_code_ = Op::gemm;
  std::map<std::string, std::string> values_;
};

/// "7" or "1..4096".
std::string to_string(const MRange& range);

}  // namespace blockjit
