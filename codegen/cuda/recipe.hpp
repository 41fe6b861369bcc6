#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/plan.hpp"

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

/// A variant, and what its program is made of.
struct Recipe {
  Variant variant;
  /// The largest M for which it is the first choice.
  std::int64_t last_m = MRange{}.max;
  /// Why it is, for `inspect`.
  std::string reason;
  Constants constants;
  std::vector<std::string_view> templates;
};

/// The planners of the ops. Each gives its recipes in order of M, and may repeat one. The last
/// takes views of any alignment, and if it is the only one, any M.
std::vector<Recipe> recipes(const GemmSpec& spec, Target target);
std::vector<Recipe> recipes(const QuantizeSpec& spec, Target target);
std::vector<Recipe> recipes(const DequantizeSpec& spec, Target target);
std::vector<Recipe> recipes(const RelayoutSpec& spec, Target target);

}  // namespace blockjit::cuda
