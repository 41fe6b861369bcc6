#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/spec.hpp>

namespace blockjit {

/// The words of a spec, "op key=value ...", in lower case. Faults are `invalid_spec` errors.
class SpecText {
 public:
  explicit SpecText(std::string_view text);

  [[nodiscard]] const std::string& op() const { return op_; }

  /// Rejects any key that is not one of these.
  void allow_only(std::span<const std::string_view> keys) const;

  [[nodiscard]] bool has(std::string_view key) const { return values_.contains(key); }
  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] std::string word(std::string_view key) const;
  /// The same in its own letter case, for a path.
  [[nodiscard]] const std::string& as_typed(std::string_view key) const;

  // Each of these sets `value` from a key that must be there.
  void read(std::string_view key, std::int64_t& value) const;
  void read(std::string_view key, float& value) const;
  void read(std::string_view key, MRange& value) const;
  void read(std::string_view key, Format& value) const;
  /// A key that is one type is always a plain one.
  void read(std::string_view key, DType& value) const;

  template <typename Value>
  void read(std::string_view key, std::optional<Value>& value) const {
    read(key, value.emplace());
  }

  /// For an enum whose op's header gives it `value_names`.
  template <typename Enum>
  void read(std::string_view key, Enum& value) const {
    value = static_cast<Enum>(choice(key, value_names(value)));
  }

 private:
  [[nodiscard]] std::size_t choice(std::string_view key,
                                   std::span<const std::string_view> names) const;

  std::string op_;
  std::map<std::string, std::string, std::less<>> values_;
};

/// "7" or "1..4096".
std::string to_string(const MRange& range);

}  // namespace blockjit
