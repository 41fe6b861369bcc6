#include "codegen/user/program.hpp"

#include <algorithm>
#include <deque>

#include "codegen/target_table.hpp"
#include "codegen/template/pragmas.hpp"
#include "codegen/templates.hpp"
#include "codegen/user/prelude.hpp"

namespace blockjit::user {
namespace {

/// What a template gets in place of the standard library's headers.
constexpr auto kStandardHeaders = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"cmath", "std/math.hpp"},
     {"math.h", "std/math.hpp"},
     {"cstring", "std/string.hpp"},
     {"string.h", "std/string.hpp"},
     {"cstdint", "std/integers.hpp"},
     {"stdint.h", "std/integers.hpp"},
     {"cstddef", "std/integers.hpp"},
     {"stddef.h", "std/integers.hpp"}});

class Builder {
 public:
  Builder(const Sources& sources, Target target) : sources_(sources), target_(target) {}

  Program build(const std::string& prelude, const std::string& postlude) {
    Program program;
    program.main =
        fmt::format("{}\n{}#include \"{}\"\n{}", rewritten({.name = {}, .text = prelude}, true),
                    line_mark({"(blockjit's prelude)", 1}), user_header(0), postlude);
    for (std::size_t i = 0; i < sources_.files.size(); ++i) {
      const SourceFile& file = sources_.files[i];
      program.headers[user_header(i)] = line_mark({file.name, 1}) + rewritten(file, false) + "\n\n";
    }
    for (; !wanted_.empty(); wanted_.pop_front()) {
      const std::string& path = wanted_.front();
      if (program.headers.contains(our_header(path))) continue;
      program.headers[our_header(path)] =
          line_mark({std::string(kOurHeaders) + path, 1}) +
          rewritten({.name = {}, .text = std::string(embedded_template(path))}, true);
    }
    return program;
  }

 private:
  static std::string user_header(std::size_t index) { return fmt::format("source-{}", index); }

  static std::string our_header(std::string path) {
    std::ranges::replace(path, '/', '-');
    return "blockjit-" + path;
  }

  /// Lines keep their numbers.
  std::string rewritten(const SourceFile& file, bool is_ours) {
    std::string text;
    std::size_t copied = 0;
    for (const Directive& directive : file.directives) {
      const std::optional<std::string> line = replacement(file, directive, is_ours);
      if (!line) continue;
      const std::string_view old =
          std::string_view(file.text).substr(directive.begin, directive.end - directive.begin);
      text.append(file.text, copied, directive.begin - copied).append(*line);
      text.append(std::ranges::count(old, '\n'), '\n');
      copied = directive.end;
    }
    return text.append(file.text, copied);
  }

  std::optional<std::string> replacement(const SourceFile& file, const Directive& directive,
                                         bool is_ours) {
    if (is_declaration(directive)) return "";
    const std::vector<HeaderName> headers = headers_of(directive);
    const std::string& name = directive.name;
    if (name == "include_next" || name == "import" || name == "embed" ||
        (name == "include" && headers.empty()))
      return "#error A template can read a file only by an #include that spells out its name";
    if (headers.empty()) return std::nullopt;
    if (name == "include") {
      if (const auto found = find(file, headers.front(), is_ours))
        return "#include \"" + *found + '"';
      if (may_be_the_compilers(headers.front())) return std::nullopt;
      return "#error cannot find " + literal_of(headers.front().path()) +
             ". Give its folder as an include folder";
    }
    std::string rest = directive.rest;
    for (auto header = headers.rbegin(); header != headers.rend(); ++header) {
      if (header->spelling.empty()) {
        // No macro has this name, so the compiler reports it if it comes to this line.
        rest.replace(header->begin, header->end - header->begin,
                     "has_include_must_spell_out_its_file");
        continue;
      }
      const bool exists = find(file, *header, is_ours).has_value();
      if (exists || !may_be_the_compilers(*header))
        rest.replace(header->begin, header->end - header->begin, exists ? " 1 " : " 0 ");
    }
    return fmt::format("#{} {}", name, rest);
  }

  /// The name that the header has in the program.
  std::optional<std::string> find(const SourceFile& file, const HeaderName& header, bool is_ours) {
    if (const auto link = file.links.find(header.spelling); link != file.links.end())
      return user_header(link->second);
    const std::string name = header.path();
    std::string path;
    if (name.starts_with(kOurHeaders)) path = name.substr(kOurHeaders.size());
    if (is_ours && name.starts_with("templates/")) path = name.substr(name.find('/') + 1);
    // On the CPU, our stand-ins themselves include Clang's headers of these names.
    for (const auto& [standard, ours] : kStandardHeaders) {
      if (name == standard && (!is_ours || is_cuda(target_))) path = ours;
    }
    if (path.ends_with(".bc") || !find_embedded_template(path)) return std::nullopt;
    return our_header(wanted_.emplace_back(path));
  }

  /// Such as <immintrin.h>. NVRTC has none.
  [[nodiscard]] bool may_be_the_compilers(const HeaderName& header) const {
    const std::string path = header.path();
    return !is_cuda(target_) && !header.is_quoted() && !path.starts_with('/') &&
           path.find("..") == std::string::npos;
  }

  const Sources& sources_;
  Target target_;
  std::deque<std::string> wanted_;  ///< Headers of ours that are still to be added.
};

}  // namespace

Program program_of(const Instance& instance, Target target) {
  return Builder(Template::State::of(instance.source).sources, target)
      .build(prelude_of(instance, target), postlude_of(instance, target));
}

std::string listing_of(const Instance& instance, Target target) {
  std::string text = prelude_of(instance, target);
  for (const SourceFile& file : Template::State::of(instance.source).sources.files)
    text += fmt::format("\n{}{}\n", line_mark({file.name, 1}), file.text);
  return text + postlude_of(instance, target);
}

}  // namespace blockjit::user
