#include "codegen/cuda/recipe.hpp"

#include <fmt/format.h>

namespace blockjit::cuda {

void Constants::integer(std::string_view name, std::int64_t value) {
  text_ += fmt::format("constexpr int {} = {};\n", name, value);
}

void Constants::type(std::string_view name, std::optional<DType> type) {
  text_ += fmt::format("constexpr Type {} = {};\n", name, type ? to_string(*type) : "none");
}

void Constants::macro(std::string_view head, std::string_view body) {
  text_ += fmt::format("#define {} {}\n", head, body);
}

void Constants::format(std::string_view name, const Format& format, std::int64_t k,
                       bool is_grouped) {
  text_ += fmt::format("using {} = {};\n", name, format_type("", format, k, is_grouped));
}

std::string format_type(std::string_view scope, const Format& format, std::int64_t k,
                        bool is_grouped) {
  return fmt::format("{0}Format<{0}{1}, {0}{2}, {3}, {4}, {5}, {6}>", scope,
                     to_string(format.element()),
                     format.scaled() ? to_string(format.scale_type()) : "none",
                     std::min(format.block_rows(), kMaxRows + 1), std::min(format.block_cols(), k),
                     ScaleGrid(format, 1, k).tile_rows, is_grouped);
}

}  // namespace blockjit::cuda
