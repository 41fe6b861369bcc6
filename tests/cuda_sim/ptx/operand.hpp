#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tests/cuda_sim/ptx/tokens.hpp"
#include "tests/cuda_sim/ptx/type.hpp"

namespace cuda_sim {

// `name`, `!name`, `name+8` or a literal.
struct Term {
  std::string_view name;
  uint64_t value = 0;  // The literal, or the offset from the name.
  bool negated = false;
  bool is_double = false;

  // A decimal or 0d literal takes the type of the instruction that uses it.
  uint64_t literal_as(const Type& type) const;
};

struct Operand {
  enum class Kind { kScalar, kVector, kAddress };  // `a` or `a|p`, `{a, b}`, `[a]`
  Kind kind = Kind::kScalar;
  std::vector<Term> terms;
};

uint64_t parse_integer(Tokens& tokens);
Term parse_term(Tokens& tokens);
Operand parse_operand(Tokens& tokens);

}  // namespace cuda_sim
