#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/checkpoint/config.hpp"
#include "models/checkpoint/shards.hpp"

namespace blockjit::checkpoint {

/// Tells whether a model stacks its experts as [E,N,K] or, transposed, as [E,K,N]. No file says so
/// outright, and one architecture may be saved both ways, but the shapes show it.
class StackOrders {
 public:
  struct Stack {
    std::string name;  ///< Of the layer, with no ".weight".
    std::int64_t experts = 0;
    std::int64_t rows = 0;  ///< In elements, as the unquantized tensor would have them.
    std::int64_t cols = 0;
    const StoredTensor* bias = nullptr;
  };

  /// `stacks` are all of the model's, quantized or not.
  StackOrders(const std::vector<Stack>& stacks, const Config& config);

  /// Nothing if the shapes fit both orders, or if there is no such stack.
  [[nodiscard]] std::optional<bool> is_transposed(std::string_view name) const;

 private:
  std::map<std::string, bool, std::less<>> known_;
};

/// The module that holds a layer or a tensor, with its last dot. It is empty at the top level.
std::string_view parent_of(std::string_view name);

}  // namespace blockjit::checkpoint
