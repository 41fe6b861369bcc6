#include "runtime/cache/size_cap.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <system_error>

#include "codegen/text.hpp"

namespace blockjit {
namespace {

constexpr const char* kTallyName = ".blockjit-size";
/// A tally misses the entries that are copied in, and the last of a writer that was killed.
constexpr std::int64_t kTrustedSeconds = 3600;
constexpr std::chrono::seconds kPatience(2);

struct Tally {
  static constexpr std::size_t kTextBytes = 40;

  std::int64_t bytes = 0;
  std::int64_t scanned_at = 0;

  [[nodiscard]] std::string text() const { return fmt::format("{:19} {:19}\n", bytes, scanned_at); }

  static std::optional<Tally> if_fresh(const std::string& text) {
    const auto fields = words(text);
    if (text.size() != kTextBytes || fields.size() != 2) return std::nullopt;
    const Tally tally{.bytes = parse_integer(fields[0]).value_or(-1),
                      .scanned_at = parse_integer(fields[1]).value_or(0)};
    const std::int64_t now = std::time(nullptr);
    const bool is_fresh = tally.scanned_at <= now && tally.scanned_at > now - kTrustedSeconds;
    const bool is_sane = tally.bytes >= 0 && tally.bytes < std::int64_t{1} << 62;
    return is_fresh && is_sane ? std::optional(tally) : std::nullopt;
  }
};

/// If there are more than `cap` bytes, it leaves `most`, or the newest entry if that fits the cap.
CacheRemoval scan(const CacheFolder& folder, std::int64_t cap, std::int64_t most) {
  const std::vector<CacheFile> files = folder.files();
  CacheRemoval removal;
  std::int64_t newest = 0;
  for (const CacheFile& file : files) {
    if (!file.is_entry) continue;
    removal.bytes_left += file.bytes;
    newest = file.bytes;
  }
  if (newest <= cap) most = std::max(most, newest);
  if (removal.bytes_left <= cap) most = cap;
  for (const CacheFile& file : files) {
    if (file.is_entry && removal.bytes_left <= most) continue;
    if (folder.remove(file)) {
      removal.entries += file.is_entry ? 1 : 0;
      removal.bytes += file.bytes;
    }
    if (file.is_entry) removal.bytes_left -= file.bytes;
  }
  return removal;
}

std::int64_t make_room(const CacheFolder& folder, std::int64_t cap) {
  return scan(folder, cap, cap - cap / 5).bytes_left;
}

/// False if the tally is out of reach.
bool add_to_tally(const CacheFolder& folder, std::int64_t bytes,
                  std::optional<std::int64_t> cap) try {
  check_size_limit(Tally::kTextBytes);
  const File file(folder.path() / kTallyName, O_RDWR | O_NOFOLLOW | (cap ? O_CREAT : 0), 0664);
  if (!file.lock(std::chrono::steady_clock::now() + kPatience)) return false;
  std::optional<Tally> tally = Tally::if_fresh(file.read(Tally::kTextBytes));
  if (tally) tally->bytes += bytes;
  if (cap && (!tally || tally->bytes > *cap)) {
    tally = {.bytes = make_room(folder, *cap), .scanned_at = std::time(nullptr)};
  }
  if (!tally) return false;
  ::lseek(file.descriptor(), 0, SEEK_SET);
  file.write(tally->text());
  return true;
} catch (const std::system_error&) {
  return false;
}

/// The next writer starts a new one, so a holder that is stopped delays each writer once at most.
void drop_tally(const CacheFolder& folder) { ::unlink((folder.path() / kTallyName).c_str()); }

}  // namespace

void count_entry(const CacheFolder& folder, std::int64_t bytes, std::optional<std::int64_t> cap) {
  if (add_to_tally(folder, bytes, cap)) return;
  drop_tally(folder);
  if (cap) make_room(folder, *cap);
}

CacheRemoval evict(const CacheFolder& folder, std::int64_t most) {
  drop_tally(folder);
  return scan(folder, most, most);
}

}  // namespace blockjit
