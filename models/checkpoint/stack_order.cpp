#include "models/checkpoint/stack_order.hpp"

#include <algorithm>

namespace blockjit::checkpoint {
namespace {

using Stack = StackOrders::Stack;

/// A module's experts are two or three stacks. With many more, it is something else.
constexpr std::size_t kMostStacksInAModule = 8;

/// A bias has a value for each output.
std::optional<bool> by_bias(const Stack& stack) {
  if (stack.bias == nullptr || stack.rows == stack.cols) return std::nullopt;
  if (stack.bias->elements() == stack.experts * stack.rows) return false;
  if (stack.bias->elements() == stack.experts * stack.cols) return true;
  return std::nullopt;
}

/// Gate and up together have twice as many outputs as down has inputs, and their inputs are down's
/// outputs. Two stacks can fit that in only one order, whatever their names.
std::optional<bool> as_gated_pair(const Stack& gate_up, const Stack& down) {
  if (gate_up.experts != down.experts) return std::nullopt;
  if (gate_up.rows == 2 * down.cols && gate_up.cols == down.rows) return false;
  if (gate_up.cols == 2 * down.rows && gate_up.rows == down.cols) return true;
  return std::nullopt;
}

std::optional<bool> by_siblings(const Stack& stack, const std::vector<const Stack*>& siblings) {
  if (siblings.size() > kMostStacksInAModule) return std::nullopt;
  for (const Stack* other : siblings) {
    if (const auto order = as_gated_pair(stack, *other)) return order;
    if (const auto order = as_gated_pair(*other, stack)) return order;
  }
  return std::nullopt;
}

/// An expert's first layers take the hidden size, and its last gives it.
std::optional<bool> by_hidden_size(const Stack& stack, std::int64_t hidden) {
  if ((stack.rows == hidden) == (stack.cols == hidden)) return std::nullopt;
  const std::string_view own = std::string_view(stack.name).substr(parent_of(stack.name).size());
  const auto starts_with_any = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts,
                               [&](std::string_view text) { return own.starts_with(text); });
  };
  if (starts_with_any({"gate", "up", "in", "w1", "w3", "fc1"})) return stack.rows == hidden;
  if (starts_with_any({"down", "out", "w2", "fc2"})) return stack.cols == hidden;
  return std::nullopt;
}

}  // namespace

StackOrders::StackOrders(const std::vector<Stack>& stacks, const Config& config) {
  if (stacks.empty()) return;
  const std::int64_t hidden = config.size_or_zero("hidden_size");
  std::map<std::string_view, std::vector<const Stack*>> by_module;
  for (const Stack& stack : stacks) by_module[parent_of(stack.name)].push_back(&stack);
  for (const Stack& stack : stacks) {
    std::optional<bool> order = by_bias(stack);
    if (!order) order = by_siblings(stack, by_module.at(parent_of(stack.name)));
    if (!order) order = by_hidden_size(stack, hidden);
    if (order) known_.emplace(stack.name, *order);
  }
}

std::optional<bool> StackOrders::is_transposed(std::string_view name) const {
  const auto found = known_.find(name);
  return found == known_.end() ? std::nullopt : std::optional(found->second);
}

std::string_view parent_of(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }

}  // namespace blockjit::checkpoint
