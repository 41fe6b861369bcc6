#include "codegen/user/prelude.hpp"

#include <limits>

#include "codegen/cuda/program_text.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::user {
namespace {

constexpr std::string_view kScope = "blockjit::common::";

std::string constant_line(const std::string& name, const Value& value) {
  if (const auto* flag = std::get_if<bool>(&value))
    return fmt::format("constexpr bool {} = {};\n", name, *flag);
  if (const auto* type = std::get_if<DType>(&value))
    return fmt::format("constexpr {0}Type {1} = {0}{2};\n", kScope, name, to_string(*type));
  if (const auto* format = std::get_if<Format>(&value))
    return fmt::format("using {} = {};\n", name, cuda::format_type(kScope, *format, kMaxK));
  // The least number has no literal.
  const auto number = std::get<std::int64_t>(value);
  const bool is_least = number == std::numeric_limits<std::int64_t>::min();
  return fmt::format("constexpr long {} = {}{};\n", name, number + (is_least ? 1 : 0),
                     is_least ? " - 1" : "");
}

/// runtime/ops/template/block.cpp fills in the same fields, in the same order.
std::string args_text(const Instance& instance, Target target) {
  const Declarations& declared = instance.declared();
  std::string text = "struct Args {\n";
  for (std::size_t i = 0; i < declared.arguments.size(); ++i) {
    const DeclaredArgument& argument = declared.arguments[i];
    text += line_mark(argument.place);
    if (const DeclaredTensor* tensor = argument.tensor()) {
      text += fmt::format("  blockjit::Tensor<{}, {}, {}> {};\n",
                          cuda::format_type(kScope, instance.formats[i], kMaxK),
                          tensor->shape.size(), tensor->is_written, argument.name);
    } else {
      constexpr std::array kTypes{"long", "float", "bool"};
      text += fmt::format("  alignas(8) {} {};\n",
                          kTypes.at(std::get<DeclaredScalar>(argument.form).value.index()),
                          argument.name);
    }
  }
  for (const DeclaredSize& size : declared.sizes) {
    if (size.place.line != 0) text += line_mark(size.place);
    text += fmt::format("  long {};\n", size.name);
  }
  return text + (is_cuda(target) ? "" : "  long tasks;\n") + "};\n";
}

}  // namespace

std::string prelude_of(const Instance& instance, Target target) {
  std::string text = line_mark({"(blockjit's prelude)", 1});
  if (!is_cuda(target)) {
    text +=
        fmt::format("#define BLOCKJIT_HAS_F16_CONVERSIONS {}\n#include <{}cpu/architecture.hpp>\n",
                    converts_f16(target), kOurHeaders);
  }
  text += fmt::format("#include <{0}common/encoding.hpp>\n{1}#include <{0}tensors.hpp>\n",
                      kOurHeaders, cuda::types_text());
  const Declarations& declared = instance.declared();
  for (std::size_t i = 0; i < declared.constants.size(); ++i) {
    text += line_mark(declared.constants[i].place) +
            constant_line(declared.constants[i].name, instance.constants[i]);
  }
  return text + args_text(instance, target);
}

std::string postlude_of(const Instance& instance, Target target) {
  const Declarations& declared = instance.declared();
  // A missing function, or one with other parameters, is reported at the line that names it.
  if (is_cuda(target)) {
    return fmt::format(
        "{0}static_assert(sizeof(static_cast<void (*)(Args)>(&{1})) != 0);  // It must be: extern "
        "\"C\" __global__ void {1}(Args args)\n",
        line_mark(declared.entry_place), declared.entry);
  }
  return fmt::format(
      "{0}constexpr void (*blockjit_entry)(const Args&, long) = &{1};\n"
      "{2}"
      "[[gnu::noinline]] static void blockjit_run(const Args& __restrict blockjit_args, long "
      "blockjit_index) {{\n"
      "  blockjit_entry(blockjit_args, blockjit_index);\n"
      "}}\n"
      "extern \"C\" void {3}(const Args& blockjit_args, long blockjit_index) {{\n"
      "  blockjit::cpu::in_ieee_mode<blockjit_run>(blockjit_args, blockjit_index);\n"
      "}}\n",
      line_mark(declared.entry_place), declared.entry, line_mark({"(blockjit's postlude)", 1}),
      kCpuStage);
}

std::string literal_of(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c != '"' && c != '\\' && c != '?' && c != 0x7F;
    literal += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

std::string line_mark(const Place& place) {
  return fmt::format("#line {} {}\n", place.line, literal_of(place.file));
}

}  // namespace blockjit::user
