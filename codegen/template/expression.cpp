#include "codegen/template/expression.hpp"

#include <algorithm>
#include <array>

#include "codegen/sizes.hpp"
#include "codegen/text.hpp"

namespace blockjit::user {

/// Each function reads one part of the grammar, adds its steps, and returns its text.
class Expression::Parser {
 public:
  Parser(PragmaText& text, const SlotOf& slot_of, std::vector<Step>& steps)
      : text_(text), slot_of_(slot_of), steps_(steps) {}

  std::string sum() {
    return chain(&Parser::product, {{{'+', Action::add}, {'-', Action::subtract}}});
  }

 private:
  using Operators = std::array<std::pair<char, Action>, 2>;

  std::string product() {
    return chain(&Parser::term, {{{'*', Action::multiply}, {'/', Action::divide}}});
  }

  std::string chain(std::string (Parser::*operand)(), const Operators& operators) {
    std::string shown = (this->*operand)();
    while (true) {
      const auto* const next =
          std::ranges::find_if(operators, [&](const auto& one) { return text_.take(one.first); });
      if (next == operators.end()) return shown;
      shown += fmt::format(" {} {}", next->first, (this->*operand)());
      steps_.push_back({next->second});
    }
  }

  std::string term() {
    if (++terms_ > kMostTerms) text_.reject("an expression may have at most {} terms", kMostTerms);
    if (text_.take('(')) {
      const std::string inside = sum();
      text_.need(')');
      return "(" + inside + ")";
    }
    const std::string_view word = text_.word("a number or a name");
    if (text_.take('(')) return call(word);
    if (word.front() > '9') {
      steps_.push_back({Action::slot, static_cast<std::int64_t>(slot_of_(word))});
    } else if (const auto number = parse_integer(word)) {
      steps_.push_back({Action::number, *number});
    } else {
      text_.reject("{} is not a decimal number that fits 64 bits", quote(word));
    }
    return std::string(word);
  }

  std::string call(std::string_view function) {
    constexpr std::array<std::pair<std::string_view, Action>, 3> kFunctions{
        {{"ceil_div", Action::ceil_div}, {"min", Action::min}, {"max", Action::max}}};
    const auto* const found =
        std::ranges::find(kFunctions, function, &std::pair<std::string_view, Action>::first);
    if (found == kFunctions.end())
      text_.reject("unknown function {}; there are ceil_div, min and max", quote(function));
    const std::string first = sum();
    text_.need(',');
    const std::string second = sum();
    text_.need(')');
    steps_.push_back({found->second});
    return fmt::format("{}({}, {})", function, first, second);
  }

  PragmaText& text_;
  const SlotOf& slot_of_;
  std::vector<Step>& steps_;
  std::size_t terms_ = 0;
};

Expression::Expression(PragmaText& text, const SlotOf& slot_of)
    : text_(Parser(text, slot_of, steps_).sum()), place_(text.place()) {}

std::optional<std::int64_t> Expression::apply(Action action, std::int64_t left,
                                              std::int64_t right) {
  std::int64_t result = 0;
  bool overflows = false;
  if (action == Action::min) return std::min(left, right);
  if (action == Action::max) return std::max(left, right);
  if (action == Action::divide || action == Action::ceil_div) {
    if (left < 0 || right <= 0) return std::nullopt;
    return action == Action::divide ? left / right : ceil_div(left, right);
  }
  if (action == Action::add) overflows = __builtin_add_overflow(left, right, &result);
  if (action == Action::subtract) overflows = __builtin_sub_overflow(left, right, &result);
  if (action == Action::multiply) overflows = __builtin_mul_overflow(left, right, &result);
  return overflows ? std::nullopt : std::optional(result);
}

std::int64_t Expression::evaluate(std::span<const std::int64_t> slots) const {
  std::array<std::int64_t, kMostTerms> stack;
  std::size_t depth = 0;
  for (const auto& [action, operand] : steps_) {
    if (action == Action::number || action == Action::slot) {
      stack[depth++] = action == Action::slot ? slots[operand] : operand;
      continue;
    }
    const std::int64_t right = stack[--depth];
    const std::optional<std::int64_t> result = apply(action, stack[depth - 1], right);
    if (!result) {
      fail(ErrorCode::invalid_argument,
           "{}:{}: {} has no value, since a step of it, on {} and {}, overflows, divides a "
           "negative number, or divides by less than 1",
           place_.file, place_.line, text_, stack[depth - 1], right);
    }
    stack[depth - 1] = *result;
  }
  return stack[0];
}

std::optional<std::size_t> Expression::only_slot() const {
  if (steps_.size() != 1 || steps_.front().action != Action::slot) return std::nullopt;
  return steps_.front().operand;
}

}  // namespace blockjit::user
