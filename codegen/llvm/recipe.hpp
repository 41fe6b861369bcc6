#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/recipe.hpp"

namespace blockjit::ir {

/// The lines of IR that specialize the templates. They hold numbers and type names, never a
/// user's text.
class Constants {
 public:
  void integer(std::string_view name, std::int64_t value);
  void flag(std::string_view name, bool value);
  /// A pointer to a table or a function of the templates, or null if `global` is empty.
  void pointer(std::string_view name, std::string_view global);
  /// A %Format, for a matrix of `k` columns.
  void format(std::string_view name, const Format& format, std::int64_t k);
  void type(std::string_view name, std::string_view definition);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

using Recipe = RecipeOf<Constants>;

/// The planners of the ops. Each gives its recipes in order of M.
std::vector<Recipe> recipes(const GemmSpec& spec, Target target);
std::vector<Recipe> recipes(const QuantizeSpec& spec, Target target);
std::vector<Recipe> recipes(const DequantizeSpec& spec, Target target);
std::vector<Recipe> recipes(const RelayoutSpec& spec, Target target);

}  // namespace blockjit::ir
