#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/template/pragma_text.hpp"

namespace blockjit::user {

/// Integer arithmetic in a declaration, such as `ceil_div(M, Rows) * 2`. It has numbers, names,
/// parentheses, `+ - * /`, `ceil_div`, `min` and `max`.
class Expression {
 public:
  /// Gives the place of a name's value among those that `evaluate` takes, or throws.
  using SlotOf = std::function<std::size_t(std::string_view name)>;

  /// Reads as much as is an expression.
  Expression(PragmaText& text, const SlotOf& slot_of);

  /// Throws `invalid_argument` if it overflows or divides by zero. Otherwise it allocates nothing.
  [[nodiscard]] std::int64_t evaluate(std::span<const std::int64_t> slots) const;

  /// The name's slot, if the expression is one name and nothing else.
  [[nodiscard]] std::optional<std::size_t> only_slot() const;
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  enum class Action { number, slot, add, subtract, multiply, divide, ceil_div, min, max };
  struct Step {
    Action action;
    std::int64_t operand = 0;
  };
  class Parser;
  static constexpr std::size_t kMostTerms = 32;

  /// Nothing if there is no such number.
  static std::optional<std::int64_t> apply(Action action, std::int64_t left, std::int64_t right);

  std::vector<Step> steps_;  ///< In postfix order.
  std::string text_;
  Place place_;
};

}  // namespace blockjit::user
