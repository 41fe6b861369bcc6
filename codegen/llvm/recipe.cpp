#include "codegen/llvm/recipe.hpp"

#include <fmt/format.h>

namespace blockjit::ir {

void Constants::integer(std::string_view name, std::int64_t value) {
  text_ += fmt::format("@{} = internal constant i64 {}\n", name, value);
}

void Constants::flag(std::string_view name, bool value) {
  text_ += fmt::format("@{} = internal constant i1 {}\n", name, value);
}

void Constants::pointer(std::string_view name, std::string_view global) {
  text_ += fmt::format("@{} = internal constant ptr {}{}\n", name, global.empty() ? "null" : "@",
                       global);
}

void Constants::format(std::string_view name, const Format& format, std::int64_t k) {
  text_ += fmt::format(
      "@{} = internal constant %Format {{ ptr @{}, ptr {}, i64 {}, i64 {}, i64 {} }}\n", name,
      to_string(format.element()), format.scaled() ? "@" + to_string(format.scale_type()) : "null",
      std::min(format.block_rows(), kMaxRows + 1), std::min(format.block_cols(), k),
      ScaleGrid(format, 1, k).tile_rows);
}

void Constants::type(std::string_view name, std::string_view definition) {
  text_ += fmt::format("%{} = type {}\n", name, definition);
}

}  // namespace blockjit::ir
