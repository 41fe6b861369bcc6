#pragma once

#include <vector>

#include "codegen/template/pragma_text.hpp"
#include "codegen/template/sources.hpp"

namespace blockjit::user {

/// Whether it is a `#pragma blockjit`.
bool is_declaration(const Directive& directive);

/// What follows each `#pragma blockjit`, in the order in which a compiler would meet them. They
/// point into the sources. Throws `bad_file` if the list is in doubt: because one is under an
/// `#if`, or because a file that might hold more is missing.
std::vector<PragmaText> pragmas_of(const Sources& sources);

}  // namespace blockjit::user
