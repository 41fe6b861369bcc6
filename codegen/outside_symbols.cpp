#include "codegen/outside_symbols.hpp"

#include <algorithm>
#include <array>

namespace blockjit {
namespace {

/// The functions of C99's <math.h>, and two that LLVM makes from them. Each also has a form that
/// ends in "f", and one that ends in "l".
constexpr auto kMath = std::to_array<std::string_view>(
    {"acos",      "acosh",     "asin",       "asinh", "atan",      "atan2",  "atanh",   "cbrt",
     "ceil",      "copysign",  "cos",        "cosh",  "erf",       "erfc",   "exp",     "exp2",
     "expm1",     "fabs",      "fdim",       "floor", "fma",       "fmax",   "fmin",    "fmod",
     "frexp",     "hypot",     "ilogb",      "ldexp", "lgamma",    "llrint", "llround", "log",
     "log10",     "log1p",     "log2",       "logb",  "lrint",     "lround", "modf",    "nan",
     "nearbyint", "nextafter", "nexttoward", "pow",   "remainder", "remquo", "rint",    "round",
     "scalbln",   "scalbn",    "sin",        "sinh",  "sqrt",      "tan",    "tanh",    "tgamma",
     "trunc",     "exp10",     "sincos"});

bool is_math(std::string_view name) { return std::ranges::count(kMath, name) != 0; }

}  // namespace

bool is_allowed_outside_symbol(std::string_view name) {
  if (name == "memcpy" || name == "memmove" || name == "memset" || is_math(name)) return true;
  return (name.ends_with('f') || name.ends_with('l')) && is_math(name.substr(0, name.size() - 1));
}

}  // namespace blockjit
