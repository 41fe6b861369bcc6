#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/template.hpp>

#include "codegen/template/directives.hpp"

namespace blockjit::user {

/// How a template names the headers that come with the library.
inline constexpr std::string_view kOurHeaders = "blockjit/templates/";

struct SourceFile {
  /// For messages: its path from the template's folder, or from the include folder that has it.
  std::string name;
  std::string text;
  /// The file that each header's spelling stands for, by its place in `Sources::files`. A header
  /// that is not listed is one of ours, the compiler's own, or missing.
  std::map<std::string, std::size_t> links{};
  std::vector<Directive> directives = directives_of(text);
};

/// All that the compiler will see of a template. It holds no path, so a moved template is the same.
///
/// A prewarmed folder keeps it as a `.bjt` file, and the template's hash is that of this text:
///
///     blockjit template 1
///     option -ffast-math          one for each option
///     file 1234 rmsnorm.cpp       then that many bytes of text, and a line end
///     link 1 "common.hpp"         after each file, one for each of its links
///     end
///
/// Options, names and spellings are escaped as by `percent_encoded`.
struct Sources {
  static constexpr std::string_view kExtension = ".bjt";

  std::vector<SourceFile> files;  ///< The template itself comes first.
  std::vector<std::string> options;

  [[nodiscard]] bool is_cuda() const { return files.front().name.ends_with(".cu"); }
  [[nodiscard]] std::string serialize() const;
};

/// Reads a template and every file that it might include, under any condition. Throws `bad_file`.
Sources read_sources(const std::filesystem::path& file, const TemplateOptions& options);

/// Reads a `.bjt` file. Throws `bad_file`.
Sources read_saved_sources(const std::filesystem::path& file);

}  // namespace blockjit::user
