#pragma once

#include <map>
#include <string>

#include <blockjit/target.hpp>

#include "codegen/template/instance.hpp"

namespace blockjit::user {

/// What a compiler is given for one variant. Each `#include` is rewritten to name one of `headers`,
/// so the compiler reads nothing that the cache's key does not cover, but for Clang's own headers.
struct Program {
  std::string main;
  std::map<std::string, std::string> headers;  ///< By names that have no folder.
};

Program program_of(const Instance& instance, Target target);

/// For people to read: the prelude, the template's own files as they were written, and the
/// postlude.
std::string listing_of(const Instance& instance, Target target);

}  // namespace blockjit::user
