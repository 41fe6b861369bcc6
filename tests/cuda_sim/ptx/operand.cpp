#include "tests/cuda_sim/ptx/operand.hpp"

#include <charconv>

#include "tests/cuda_sim/error.hpp"

namespace cuda_sim {
namespace {

bool is_number(std::string_view token) {
  return !token.empty() && token[0] >= '0' && token[0] <= '9';
}

template <class T, class Base>
T from_text(std::string_view text, Base base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) {
    fail(CUDA_ERROR_INVALID_PTX, "`", text, "` is not a number");
  }
  return value;
}

Term parse_literal(Tokens& tokens) {
  const bool negative = tokens.take("-");
  std::string_view text = tokens.next();
  if (text.ends_with('U')) text.remove_suffix(1);
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  Term term;
  if (prefix == 'f') {
    term.value = from_text<uint64_t>(text.substr(2), 16) ^ (negative ? kF32.sign_bit() : 0);
  } else if (prefix == 'd' || text.find('.') != std::string_view::npos) {
    term.is_double = true;
    term.value = prefix == 'd'
                     ? from_text<uint64_t>(text.substr(2), 16)
                     : std::bit_cast<uint64_t>(from_text<double>(text, std::chars_format::general));
    term.value ^= negative ? kF64.sign_bit() : 0;
  } else {
    term.value = prefix == 'x'   ? from_text<uint64_t>(text.substr(2), 16)
                 : prefix == 'b' ? from_text<uint64_t>(text.substr(2), 2)
                                 : from_text<uint64_t>(text, text.starts_with('0') ? 8 : 10);
    if (negative) term.value = -term.value;
  }
  return term;
}

}  // namespace

uint64_t Term::literal_as(const Type& type) const {
  if (type.is_predicate()) return value != 0 ? ~uint64_t{0} : 0;
  return is_double && type.bits == 32 ? kF32.encode(std::bit_cast<double>(value)) : value;
}

uint64_t parse_integer(Tokens& tokens) { return parse_literal(tokens).value; }

Term parse_term(Tokens& tokens) {
  Term term;
  if (tokens.peek() == "-" || is_number(tokens.peek())) {
    term = parse_literal(tokens);
  } else {
    term.negated = tokens.take("!");
    term.name = tokens.next();
  }
  while (tokens.take("+") || tokens.peek() == "-") term.value += parse_integer(tokens);
  return term;
}

Operand parse_operand(Tokens& tokens) {
  Operand operand;
  if (tokens.take("{")) {
    operand.kind = Operand::Kind::kVector;
  } else if (tokens.take("[")) {
    operand.kind = Operand::Kind::kAddress;
  }
  const bool scalar = operand.kind == Operand::Kind::kScalar;
  bool has_coordinates = false;  // `[map, {x, y}]`
  do {
    has_coordinates |= operand.kind == Operand::Kind::kAddress && tokens.take("{");
    operand.terms.push_back(parse_term(tokens));
  } while (tokens.take(scalar ? "|" : ","));
  if (has_coordinates) tokens.expect("}");
  if (!scalar) tokens.expect(operand.kind == Operand::Kind::kVector ? "}" : "]");
  return operand;
}

}  // namespace cuda_sim
