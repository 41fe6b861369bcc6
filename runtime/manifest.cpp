#include "runtime/manifest.hpp"

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> buffer{};
  while (file.read(buffer.data(), buffer.size()) || file.gcount() > 0) {
    text.append(buffer.data(), file.gcount());
    if (text.find('\0', text.size() - file.gcount()) != std::string::npos) {
      fail(ErrorCode::bad_file, "{} is not UTF-8 text; if it is UTF-16, save it as UTF-8",
           path.string());
    }
  }
  if (!file.eof()) {
    fail(ErrorCode::bad_file, "cannot read {}: {}", path.string(),
         std::generic_category().message(errno));
  }
  return text;
}

/// Undoes what editors and web pages do to text: a BOM, other line ends, and no-break spaces.
std::string plain_text(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kChanges{
      {{"\xEF\xBB\xBF", ""}, {"\r\n", "\n"}, {"\r", "\n"}, {"\xC2\xA0", " "}}};
  std::string plain;
  while (!text.empty()) {
    std::pair change{text.substr(0, 1), text.substr(0, 1)};
    for (const auto& candidate : kChanges) {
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

std::vector<Spec> read_manifest(const std::filesystem::path& path) {
  const std::string text = plain_text(read_text(path));
  std::vector<Spec> specs;
  int number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    line = line.substr(0, line.find('#'));
    try {
      if (!words(line).empty()) specs.push_back(Spec::parse(line));
    } catch (const Error& error) {
      fail(error.code(), "{}:{}: {}", path.string(), number, error.what());
    }
  }
  return specs;
}

}  // namespace blockjit
