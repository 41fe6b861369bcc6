#pragma once

#include <string_view>

namespace blockjit {

/// The text of a file under templates/, such as "llvm/types.ll". The build embeds them all.
std::string_view template_text(std::string_view path);

}  // namespace blockjit
