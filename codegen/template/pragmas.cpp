#include "codegen/template/pragmas.hpp"

#include <set>

#include "codegen/text.hpp"

namespace blockjit::user {
namespace {

constexpr std::string_view kOwner = "blockjit";

/// Follows the includes that are under no condition.
class Walk {
 public:
  explicit Walk(const Sources& sources) : sources_(sources) { visit(0, 0); }

  std::vector<PragmaText> pragmas;
  std::set<std::size_t> visited;

 private:
  void visit(std::size_t index, int depth) {
    constexpr int kDeepest = 200;  // Compilers stop there too.
    if (depth > kDeepest || !visited.insert(index).second) return;
    const SourceFile& file = sources_.files[index];
    for (const Directive& directive : file.directives) {
      if (directive.is_conditional) continue;
      const Place place{file.name, directive.line};
      if (is_declaration(directive))
        pragmas.emplace_back(std::string_view(directive.rest).substr(kOwner.size()), place);
      if (directive.name != "include") continue;
      for (const HeaderName& header : headers_of(directive)) {
        if (const auto link = file.links.find(header.spelling); link != file.links.end()) {
          visit(link->second, depth + 1);
        } else if (header.is_quoted() && !header.path().starts_with(kOurHeaders)) {
          PragmaText("", place).reject(
              "cannot find {} beside this file or in the include folders. A header of the "
              "compiler's goes in angle brackets",
              quote(header.path()));
        }
      }
    }
  }

  const Sources& sources_;
};

}  // namespace

bool is_declaration(const Directive& directive) {
  return directive.name == "pragma" && directive.rest.substr(0, directive.rest.find(' ')) == kOwner;
}

std::vector<PragmaText> pragmas_of(const Sources& sources) {
  Walk walk(sources);
  for (std::size_t index = 0; index < sources.files.size(); ++index) {
    const SourceFile& file = sources.files[index];
    for (const Directive& directive : file.directives) {
      if (!is_declaration(directive)) continue;
      if (!directive.is_conditional && walk.visited.contains(index)) continue;
      PragmaText("", {file.name, directive.line})
          .reject(
              "a #pragma blockjit cannot be under an #if, or in a file included under one. An "
              "include guard must be #pragma once, or #ifndef and #define");
    }
  }
  return std::move(walk.pragmas);
}

}  // namespace blockjit::user
