#include "runtime/manifest.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <set>
#include <span>
#include <system_error>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "runtime/base/posix.hpp"

namespace blockjit {
namespace {

constexpr std::size_t kMostBadLines = 20;
/// Without the lock, a line may come twice, and that is all.
constexpr std::chrono::seconds kPatience(2);

/// A comment may be in any encoding that keeps ASCII, so only a zero byte shows a file that is not.
void need_text(const std::filesystem::path& path, std::string_view bytes) {
  if (bytes.find('\0') == std::string_view::npos) return;
  fail(ErrorCode::bad_file, "{} is not UTF-8 text; if it is UTF-16, save it as UTF-8",
       path.string());
}

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> buffer{};
  while (file.read(buffer.data(), buffer.size()) || file.gcount() > 0) {
    const std::string_view piece(buffer.data(), file.gcount());
    need_text(path, piece);
    text += piece;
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

/// The targets of "prewarmed for A, B", or just a null one if the comment is anything else.
std::vector<std::optional<Target>> noted_targets(std::string_view comment) {
  std::string text = lower_case(comment);
  const auto commas = static_cast<std::size_t>(std::ranges::count(text, ','));
  std::ranges::replace_if(text, [](char c) { return c == ',' || c == '#'; }, ' ');
  const auto note = words(text);
  if (note.size() < 3 || note[0] != "prewarmed" || note[1] != "for") return {std::nullopt};
  const bool is_prose = note.size() > 3 + commas;
  if (is_prose) return {std::nullopt};
  std::vector<std::optional<Target>> targets;
  for (const std::string_view name : std::span(note).subspan(2)) targets.emplace_back(name);
  return targets;
}

/// What must follow `held` for it to have all the lines.
std::string missing_from(std::string_view held, const std::vector<ManifestLine>& lines) {
  const std::string plain = plain_text(held);
  const auto pieces = split(plain, '\n');
  std::set<std::string> known(pieces.begin(), pieces.end());
  std::string missing;
  for (const ManifestLine& line : lines) {
    const std::string text = line.text();
    if (known.insert(text).second) missing += text + '\n';
  }
  return missing.empty() || pieces.back().empty() ? missing : '\n' + missing;
}

std::string held_by(const File& file) {
  const struct stat status = file.status();
  return S_ISREG(status.st_mode) ? file.read(status.st_size) : "";
}

/// So that a folder that is whole and read-only can be prewarmed again.
bool holds_all(const std::filesystem::path& path, const std::vector<ManifestLine>& lines) try {
  return missing_from(held_by(File(path, O_RDONLY)), lines).empty();
} catch (const std::system_error&) {
  return false;
}

bool try_lock(const File& file) try {
  return file.lock(std::chrono::steady_clock::now() + kPatience);
} catch (const std::system_error&) {
  return false;
}

}  // namespace

std::string ManifestLine::text() const {
  return target ? fmt::format("{}  # prewarmed for {}", to_string(spec), target->name())
                : to_string(spec);
}

std::vector<ManifestLine> read_manifest_lines(const std::filesystem::path& path) {
  const std::string text = plain_text(read_text(path));
  std::vector<ManifestLine> lines;
  std::vector<std::string> bad;
  std::size_t bad_count = 0;
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::string origin = fmt::format("{}:{}: ", path.string(), ++number);
    const std::string_view spec = line.substr(0, line.find('#'));
    if (words(spec).empty()) continue;
    try {
      const Spec parsed = Spec::parse(spec);
      for (const auto& target : noted_targets(line.substr(spec.size())))
        lines.push_back({parsed, target, origin});
    } catch (const Error& error) {
      if (++bad_count <= kMostBadLines) bad.push_back(origin + error.what());
    }
  }
  if (bad_count > bad.size())
    bad.push_back(fmt::format("and {} more bad lines", bad_count - bad.size()));
  if (!bad.empty()) fail(ErrorCode::invalid_spec, "{}", fmt::join(bad, "\n"));
  return lines;
}

std::vector<Spec> specs_of(const std::vector<ManifestLine>& lines) {
  std::vector<Spec> specs;
  std::set<std::string> seen;
  for (const ManifestLine& line : lines) {
    if (seen.insert(to_string(line.spec)).second) specs.push_back(line.spec);
  }
  return specs;
}

std::vector<Spec> read_manifest(const std::filesystem::path& path) {
  return specs_of(read_manifest_lines(path));
}

void append_to_manifest(const std::filesystem::path& path,
                        const std::vector<ManifestLine>& lines) try {
  if (holds_all(path, lines)) return;
  const File file(path, O_RDWR | O_CREAT | O_APPEND, 0664);
  const bool is_locked = try_lock(file);
  const std::string held = held_by(file);
  need_text(path, held);
  const std::string missing = missing_from(held, lines);
  check_size_limit(held.size() + missing.size());
  try {
    file.write(missing);
  } catch (const std::system_error&) {
    // Half a line could read as another spec.
    if (is_locked) std::ignore = ::ftruncate(file.descriptor(), std::ssize(held));
    throw;
  }
} catch (const std::system_error& error) {
  fail(ErrorCode::system, "cannot add to {}: {}", path.string(), error.code().message());
}

}  // namespace blockjit
