#include "codegen/text_file.hpp"

#include <array>
#include <cerrno>
#include <fstream>
#include <span>
#include <system_error>

#include "codegen/fail.hpp"

namespace blockjit {
namespace {

using Change = std::pair<std::string_view, std::string_view>;

/// The last is not for source code, whose string literals may hold one.
constexpr std::array<Change, 4> kChanges{
    {{"\xEF\xBB\xBF", ""}, {"\r\n", "\n"}, {"\r", "\n"}, {"\xC2\xA0", " "}}};

std::string changed(std::string_view text, std::span<const Change> changes) {
  std::string plain;
  while (!text.empty()) {
    Change change{text.substr(0, 1), text.substr(0, 1)};
    for (const Change& candidate : changes) {
      if (!text.starts_with(candidate.first)) continue;
      change = candidate;
      break;
    }
    text.remove_prefix(change.first.size());
    plain += change.second;
  }
  return plain;
}

}  // namespace

// A comment may be in any encoding that keeps ASCII, so only a zero byte shows a file that is not.
void need_text(const std::filesystem::path& path, std::string_view bytes) {
  if (bytes.find('\0') == std::string_view::npos) return;
  fail(ErrorCode::bad_file, "{} is not UTF-8 text; if it is UTF-16, save it as UTF-8",
       path.string());
}

std::string read_text(const std::filesystem::path& path, std::size_t most) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> buffer{};
  while (file.read(buffer.data(), buffer.size()) || file.gcount() > 0) {
    const std::string_view piece(buffer.data(), file.gcount());
    need_text(path, piece);
    text += piece;
    if (text.size() > most) fail(ErrorCode::bad_file, "{} has over {} bytes", path.string(), most);
  }
  if (!file.eof()) {
    fail(ErrorCode::bad_file, "cannot read {}: {}", path.string(),
         std::generic_category().message(errno));
  }
  return text;
}

std::string plain_lines(std::string_view text) {
  return changed(text, std::span(kChanges).first(kChanges.size() - 1));
}

std::string plain_text(std::string_view text) { return changed(text, kChanges); }

}  // namespace blockjit
