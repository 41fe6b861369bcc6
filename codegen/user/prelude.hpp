#pragma once

#include <string>
#include <string_view>

#include <blockjit/target.hpp>

#include "codegen/template/instance.hpp"

/// The source that we write around a template. Of the user's text it holds only the names that the
/// template declares, and its files' names in string literals.
namespace blockjit::user {

/// The function that runs one task of a CPU template.
inline constexpr std::string_view kCpuStage = "blockjit_task";

/// What comes before the template: the types, its constants, and its `Args`.
std::string prelude_of(const Instance& instance, Target target);

/// What comes after it, and calls its entry point or checks that.
std::string postlude_of(const Instance& instance, Target target);

/// A string literal of C++.
std::string literal_of(std::string_view text);

/// A line that makes the compiler report the next one as this place.
std::string line_mark(const Place& place);

}  // namespace blockjit::user
