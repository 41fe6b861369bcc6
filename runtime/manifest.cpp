#include "runtime/manifest.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <span>
#include <system_error>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "codegen/text_file.hpp"
#include "runtime/base/posix.hpp"

namespace blockjit {
namespace {

constexpr std::size_t kMostBadLines = 20;
/// Without the lock, a line may come twice, and that is all.
constexpr std::chrono::seconds kPatience(2);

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

/// What must follow `held`, which is the text of the file at `path`, for it to have all the lines.
std::string missing_from(const std::filesystem::path& path, std::string_view held,
                         const std::vector<ManifestLine>& lines) {
  const std::string plain = plain_text(held);
  const auto pieces = split(plain, '\n');
  std::set<std::string> known(pieces.begin(), pieces.end());
  std::string missing;
  for (const ManifestLine& line : lines) {
    const std::string text = line.text(path.parent_path());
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
  return missing_from(path, held_by(File(path, O_RDONLY)), lines).empty();
} catch (const std::system_error&) {
  return false;
}

bool try_lock(const File& file) try {
  return file.lock(std::chrono::steady_clock::now() + kPatience);
} catch (const std::system_error&) {
  return false;
}

}  // namespace

std::string ManifestLine::text(const std::filesystem::path& folder) const {
  const std::string words = spec_text(spec, folder);
  return target ? fmt::format("{}  # prewarmed for {}", words, target->name()) : words;
}

std::vector<ManifestLine> read_manifest_lines(const std::filesystem::path& path) {
  const std::string text = plain_text(read_text(path));
  std::vector<ManifestLine> lines;
  std::vector<std::string> bad;
  std::size_t bad_count = 0;
  SpecFolder folder{.path = path.parent_path()};
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::string origin = fmt::format("{}:{}: ", path.string(), ++number);
    const std::string_view spec = line.substr(0, line.find('#'));
    if (words(spec).empty()) continue;
    try {
      const Spec parsed = parse_spec(spec, folder);
      for (const auto& target : noted_targets(line.substr(spec.size())))
        lines.push_back({parsed, target, origin});
    } catch (const Error& error) {
      if (++bad_count <= kMostBadLines) bad.push_back(origin + error.what());
    }
  }
  if (bad_count > bad.size())
    bad.push_back("and " +
                  counted(static_cast<std::int64_t>(bad_count - bad.size()), "more bad line"));
  if (!bad.empty()) fail(ErrorCode::invalid_spec, "{}", fmt::join(bad, "\n"));
  return lines;
}

std::vector<Spec> specs_of(const std::vector<ManifestLine>& lines) {
  std::vector<Spec> specs;
  std::set<std::string> seen;
  for (const ManifestLine& line : lines) {
    if (seen.insert(identity_of(line.spec)).second) specs.push_back(line.spec);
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
  const std::string missing = missing_from(path, held, lines);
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
