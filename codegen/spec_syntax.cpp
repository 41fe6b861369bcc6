// Each op's keys, read and printed.

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/spec_text.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

void read_keys(const SpecText& text, GemmSpec& spec) {
  text.allow_only({"m", "n", "k", "a", "b", "out", "bias", "variant"});
  spec.n = text.integer("n");
  spec.k = text.integer("k");
  spec.a = text.format("a");
  spec.b = text.format("b");
  spec.out = text.float_type("out");
  if (text.has("bias")) spec.bias = text.float_type("bias");
}

std::string keys_text(const GemmSpec& spec) {
  return fmt::format("n={} k={} a={} b={} out={}{}", spec.n, spec.k, to_string(spec.a),
                     to_string(spec.b), to_string(spec.out),
                     spec.bias ? " bias=" + to_string(*spec.bias) : "");
}

template <typename Fields>
std::string keys_text(const Fields& spec) {
  return fmt::format("k={} in={} out={}", spec.k, to_string(spec.in), to_string(spec.out));
}

void read_keys(const SpecText& text, QuantizeSpec& spec) {
  text.allow_only({"m", "k", "in", "out", "rounding", "variant"});
  spec.k = text.integer("k");
  spec.in = text.float_type("in");
  spec.out = text.format("out");
  const std::string rounding = text.has("rounding") ? text.word("rounding") : "ceil";
  if (rounding != "ceil" && rounding != "floor") {
    fail(ErrorCode::invalid_spec, "quantize: rounding is {}, but must be ceil or floor",
         quote(rounding));
  }
  spec.rounding = rounding == "floor" ? ScaleRounding::floor : ScaleRounding::ceil;
}

std::string keys_text(const QuantizeSpec& spec) {
  return keys_text<QuantizeSpec>(spec) +
         (spec.rounding == ScaleRounding::floor ? " rounding=floor" : "");
}

void read_keys(const SpecText& text, DequantizeSpec& spec) {
  text.allow_only({"m", "k", "in", "out", "variant"});
  spec.k = text.integer("k");
  spec.in = text.format("in");
  spec.out = text.float_type("out");
}

void read_keys(const SpecText& text, RelayoutSpec& spec) {
  text.allow_only({"m", "k", "in", "out", "variant"});
  spec.k = text.integer("k");
  spec.in = text.format("in");
  spec.out = text.format("out");
}

template <typename Fields>
Spec read(const SpecText& text) {
  Fields spec;
  read_keys(text, spec);
  if (text.has("m")) spec.m = text.range("m");
  if (text.has("variant")) spec.variant = text.word("variant");
  return spec;
}

}  // namespace

Spec Spec::parse(std::string_view text) {
  constexpr std::array<Spec (*)(const SpecText&), kOpNames.size()> kReaders{
      read<GemmSpec>, read<QuantizeSpec>, read<DequantizeSpec>, read<RelayoutSpec>};
  const SpecText words(text);
  return kReaders.at(static_cast<std::size_t>(words.op()))(words);
}

std::string to_string(const Spec& spec) {
  const auto print = [&](const auto& fields) {
    std::string text(name_of(spec.op()));
    if (fields.m != MRange{}) text += " m=" + to_string(fields.m);
    text += " " + keys_text(fields);
    if (!fields.variant.empty()) text += " variant=" + fields.variant;
    return text;
  };
  return std::visit(print, fields_of(spec));
}

}  // namespace blockjit
