#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/kernel_types.hpp"
#include "codegen/recipe.hpp"

/// Each op's header in codegen/ops/ declares its planner, `recipes`. That gives them in order of M,
/// and may repeat one. The last takes views of any alignment, and if it is the only one, any M.
namespace blockjit::cuda {

/// The lines of C++ that specialize the templates. They hold numbers and type names, never a
/// user's text.
class Constants {
 public:
  /// Every value that a template takes fits an `int`.
  void integer(std::string_view name, std::int64_t value);
  void type(std::string_view name, std::optional<DType> type);
  void macro(std::string_view head, std::string_view body);
  /// A `Format`, for a matrix of `k` columns whose rows may be cut into groups.
  void format(std::string_view name, const Format& format, std::int64_t k, bool is_grouped = false);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

/// The type in templates/common/format.hpp, with `scope` before each name.
std::string format_type(std::string_view scope, const Format& format, std::int64_t k,
                        bool is_grouped = false);

}  // namespace blockjit::cuda
