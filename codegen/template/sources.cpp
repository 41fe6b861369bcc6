#include "codegen/template/sources.hpp"

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "codegen/text_file.hpp"

namespace blockjit::user {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFiles = 4096;
constexpr std::size_t kMostBytes = std::size_t{64} << 20;
constexpr std::string_view kFirstLine = "blockjit template 1";

/// Opening a pipe could wait for ever.
std::string read_regular_file(const fs::path& path, std::size_t most) {
  std::error_code ignored;
  if (is_other(path, ignored)) fail(ErrorCode::bad_file, "{} is not a regular file", path.string());
  return read_text(path, most);
}

class SourceReader {
 public:
  explicit SourceReader(const std::vector<fs::path>& include_dirs) : include_dirs_(include_dirs) {}

  std::vector<SourceFile> read(const fs::path& main) {
    add(main, main.filename());
    for (std::size_t index = 0; index < files_.size(); ++index) {
      // Adding a file moves the others.
      std::vector<HeaderName> headers;
      for (const Directive& directive : files_[index].directives)
        std::ranges::move(headers_of(directive), std::back_inserter(headers));
      for (const HeaderName& header : headers) {
        if (const auto found = find(header, index)) files_[index].links[header.spelling] = *found;
      }
    }
    return std::move(files_);
  }

 private:
  /// In the compilers' order: beside the including file for quotes, then each include folder.
  std::optional<std::size_t> find(const HeaderName& header, std::size_t includer) {
    if (header.spelling.empty()) return std::nullopt;
    const std::string path = header.path();
    if (path.starts_with(kOurHeaders)) return std::nullopt;
    std::error_code absent;
    const fs::path beside = paths_[includer].parent_path() / path;
    if ((header.is_quoted() || path.starts_with('/')) && is_regular_file(beside, absent))
      return add(beside, fs::path(files_[includer].name).parent_path() / path);
    for (const fs::path& folder : include_dirs_) {
      if (is_regular_file(folder / path, absent)) return add(folder / path, path);
    }
    return std::nullopt;
  }

  std::size_t add(const fs::path& path, const fs::path& name) {
    // A file that is reached in two ways is one file, or `#pragma once` would not hold.
    std::error_code unreadable;
    const auto [known, is_new] = index_of_.try_emplace(canonical(path, unreadable), files_.size());
    if (!is_new) return known->second;
    files_.push_back({.name = name.lexically_normal(),
                      .text = plain_lines(read_regular_file(path, kMostBytes))});
    paths_.push_back(path);
    bytes_ += files_.back().text.size();
    if (files_.size() > kMostFiles || bytes_ > kMostBytes) {
      fail(ErrorCode::bad_file, "{} includes too much: a template may have {} files and {} MiB",
           paths_.front().string(), kMostFiles, kMostBytes >> 20);
    }
    return known->second;
  }

  const std::vector<fs::path>& include_dirs_;
  std::vector<SourceFile> files_;
  std::vector<fs::path> paths_;
  std::map<fs::path, std::size_t> index_of_;
  std::size_t bytes_ = 0;
};

/// Nothing if the text is not a whole `.bjt` file after its first line.
std::optional<Sources> parse_saved(std::string_view text) {
  Sources sources;
  while (text != "end\n") {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos) return std::nullopt;
    const std::vector<std::string_view> fields = split(text.substr(0, end), ' ');
    text.remove_prefix(end + 1);
    const std::optional<std::string> last = percent_decoded(fields.back());
    const std::int64_t number = fields.size() == 3 ? parse_integer(fields[1]).value_or(-1) : -1;
    if (!last) return std::nullopt;
    if (fields.front() == "option" && fields.size() == 2) {
      sources.options.push_back(*last);
    } else if (fields.front() == "file" && number >= 0 && number < std::ssize(text)) {
      sources.files.push_back({.name = *last, .text = std::string(text.substr(0, number))});
      text.remove_prefix(number + 1);
    } else if (fields.front() == "link" && number >= 0 && !sources.files.empty()) {
      sources.files.back().links[*last] = number;
    } else {
      return std::nullopt;
    }
  }
  for (const SourceFile& file : sources.files) {
    for (const auto& [spelling, index] : file.links) {
      if (index >= sources.files.size()) return std::nullopt;
    }
  }
  return sources.files.empty() ? std::nullopt : std::optional(std::move(sources));
}

}  // namespace

std::string Sources::serialize() const {
  std::string out = fmt::format("{}\n", kFirstLine);
  for (const std::string& option : options)
    out += fmt::format("option {}\n", percent_encoded(option));
  for (const SourceFile& file : files) {
    out += fmt::format("file {} {}\n{}\n", file.text.size(), percent_encoded(file.name), file.text);
    for (const auto& [spelling, index] : file.links)
      out += fmt::format("link {} {}\n", index, percent_encoded(spelling));
  }
  return out + "end\n";
}

Sources read_sources(const fs::path& file, const TemplateOptions& options) {
  return {.files = SourceReader(options.include_dirs).read(file),
          .options = options.compiler_options};
}

Sources read_saved_sources(const fs::path& file) {
  const std::string text = plain_lines(read_regular_file(file, 2 * kMostBytes));
  const std::string_view first = std::string_view(text).substr(0, text.find('\n'));
  if (first != kFirstLine) {
    fail(ErrorCode::bad_file, "{} starts with {}, but a saved template starts with '{}'",
         file.string(), quote(first), kFirstLine);
  }
  const std::string_view rest =
      std::string_view(text).substr(std::min(first.size() + 1, text.size()));
  if (std::optional<Sources> sources = parse_saved(rest)) return std::move(*sources);
  fail(ErrorCode::bad_file, "{} is damaged. Prewarm the original template again", file.string());
}

}  // namespace blockjit::user
