#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/recipe.hpp"

namespace blockjit::cuda {

/// The lines of C++ that specialize the templates. They hold numbers and type names, never a
/// user's text.
class Constants {
 public:
  /// Every value that a template takes fits an `int`.
  void integer(std::string_view name, std::int64_t value);
  void type(std::string_view name, std::optional<DType> type);
  void macro(std::string_view head, std::string_view body);
  /// A `Format`, for a matrix of `k` columns.
  void format(std::string_view name, const Format& format, std::int64_t k);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

using Recipe = RecipeOf<Constants>;

/// The planners of the ops. Each gives its recipes in order of M, and may repeat one. The last
/// takes views of any alignment, and if it is the only one, any M.
std::vector<Recipe> recipes(const GemmSpec& spec, Target target);
std::vector<Recipe> recipes(const QuantizeSpec& spec, Target target);
std::vector<Recipe> recipes(const DequantizeSpec& spec, Target target);
std::vector<Recipe> recipes(const RelayoutSpec& spec, Target target);

}  // namespace blockjit::cuda
