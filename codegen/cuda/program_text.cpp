#include "codegen/cuda/program_text.hpp"

#include <set>

#include "codegen/templates.hpp"
#include "codegen/text.hpp"

namespace blockjit::cuda {
namespace {

class ProgramText {
 public:
  /// Adds a template, unless it is there already, with the headers that it includes pasted in.
  void add_file(const std::string& path) {
    constexpr std::string_view kInclude = "#include \"templates/";
    if (!added_.insert(path).second) return;
    text += fmt::format("\n// ---- {} ----\n", path);
    for (const std::string_view line : split(embedded_template(path), '\n')) {
      if (line.starts_with(kInclude)) {
        add_file(std::string(line.substr(kInclude.size(), line.rfind('"') - kInclude.size())));
      } else if (line != "#pragma once") {
        text.append(line).push_back('\n');
      }
    }
  }

  std::string text;

 private:
  std::set<std::string> added_;
};

}  // namespace

std::string types_text() {
  std::string names;
  std::string rows;
  for (const DTypeTraits& row : kDTypes) {
    const common::Encoding type = encoding_of(row.type);
    names += fmt::format(", {}", row.name);
    rows += fmt::format("  if (type == {}) return {{{}, {}, {}, {}, {}, {:a}F, {:a}F}};\n",
                        row.name, type.bits, type.exponent_bits, type.mantissa_bits, type.has_nan,
                        type.has_infinity, double{type.largest}, double{type.smallest});
  }
  return fmt::format(
      "namespace blockjit::common {{\n"
      "enum Type {{ none{} }};\n\n"
      "BLOCKJIT_SHARED constexpr Encoding encoding_of(Type type) {{\n"
      "{}  return {{}};\n}}\n}}\n",
      names, rows);
}

std::string program_text(const Recipe& recipe) {
  ProgramText program;
  program.add_file("common/encoding.hpp");
  program.text += types_text();
  program.add_file("cuda/types.cuh");
  program.text += "\n// ---- The constants of this kernel ----\n" + recipe.constants.text();
  for (const std::string_view name : {"launch_order", "elements", "access"})
    program.add_file(fmt::format("cuda/{}.cuh", name));
  for (const std::string_view name : recipe.templates)
    program.add_file(fmt::format("cuda/{}.cuh", name));
  return std::move(program.text);
}

}  // namespace blockjit::cuda
