#include "models/convert/destination.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <utility>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"

namespace blockjit::conversion {
namespace {

namespace fs = std::filesystem;
using checkpoint::kJournalName;
using checkpoint::NamedFile;

constexpr ErrorCode kCode = ErrorCode::invalid_argument;
constexpr const char* kPartialName = "blockjit-convert.partial";

/// Runs `steps`, and names the folder in what the system throws.
template <typename Steps>
void in_folder(const fs::path& folder, const Steps& steps) try {
  steps();
} catch (const std::system_error& error) {
  fail(ErrorCode::system, "cannot write in {}: {}", folder.string(), error.code().message());
}

bool is_inside(const fs::path& inner, const fs::path& outer) {
  const fs::path way =
      fs::weakly_canonical(fs::absolute(inner)).lexically_relative(fs::canonical(outer));
  return !way.empty() && *way.begin() != "..";
}

/// Makes its names durable. Some file systems cannot, and need not.
void sync_folder(const fs::path& folder) try {
  File(folder, O_RDONLY | O_DIRECTORY).sync();
} catch (const std::system_error& error) {
  if (error.code() != std::errc::invalid_argument) throw;
}

}  // namespace

Destination::Destination(const fs::path& source, fs::path folder, Plan& plan)
    : folder_(std::move(folder)),
      plan_(plan),
      heading_(fmt::format("blockjit convert {}\n", plan.fingerprint())) {
  if (folder_.empty() || folder_.extension() == ".safetensors") {
    fail(kCode, "convert: the destination is {}, but must name a folder", quote(folder_.string()));
  }
  in_folder(folder_, [&] {
    if (fs::is_directory(source) && is_inside(folder_, source)) {
      fail(kCode, "convert: {} is in the source, which is never written. Name another folder",
           folder_.string());
    }
    inspect();
  });
}

Destination::~Destination() {
  if (!is_ours_) return;
  std::error_code ignored;
  fs::remove(folder_ / kPartialName, ignored);
  if (!has_files_) fs::remove(folder_ / kJournalName, ignored);
}

void Destination::inspect() {
  if (!fs::exists(folder_)) return;
  if (!fs::is_directory(folder_)) fail(kCode, "convert: {} is not a folder", folder_.string());
  std::string journal;
  if (fs::exists(folder_ / kJournalName))
    journal = NamedFile::to_read(folder_ / kJournalName).read_all();
  if (journal.starts_with(heading_)) {
    resume(journal);
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const fs::path name = entry.path().filename();
    if (name == kJournalName || name == "lost+found" || name == ".DS_Store") continue;
    if (journal.empty()) {
      fail(kCode, "convert: {} is not empty: it has {}. Name a new or an empty folder",
           folder_.string(), quote(name.string()));
    }
    if (name == kPartialName) continue;
    fail(kCode,
         "convert: {} holds part of a conversion that had other options or another source, or "
         "whose source has changed. Finish that one, delete the folder, or name another",
         folder_.string());
  }
}

void Destination::resume(const std::string& journal) {
  for (ConvertReport::File& file : plan_.report.files) {
    const fs::path path = folder_ / file.name;
    file.resumed = fs::exists(fs::symlink_status(path));
    has_files_ = has_files_ || file.resumed;
    if (file.resumed &&
        !(fs::is_regular_file(path) && std::cmp_equal(fs::file_size(path), file.bytes))) {
      fail(kCode, "convert: {} is not as this conversion wrote it. Move it away", path.string());
    }
  }
  // A line that a kill cut short is followed by a whole one for the same layer.
  for (const std::string_view line : split(journal, '\n')) {
    const auto fields = words(line);
    const auto index = fields.size() == 2 ? parse_integer(fields[0]) : std::nullopt;
    if (!index || *index < 0 || *index >= std::ssize(plan_.report.layers)) continue;
    double error = 0;
    std::from_chars(fields[1].data(), fields[1].data() + fields[1].size(), error);
    plan_.report.layers[*index].error = error;
  }
}

void Destination::begin() {
  in_folder(folder_, [&] {
    fs::create_directories(folder_);
    const File& lock = lock_.emplace(folder_, O_RDONLY | O_DIRECTORY);
    if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      fail(ErrorCode::system, "convert: another conversion is writing {}", folder_.string());
    }
    inspect();
    is_ours_ = true;
    fs::remove(folder_ / kPartialName);
    if (has_files_) return;
    fs::remove(folder_ / kJournalName);
    append_to_journal(heading_);
    sync_folder(folder_);
  });
}

void Destination::write(const PlannedFile& file,
                        const std::function<void(const NamedFile&)>& fill) {
  const NamedFile partial = NamedFile::to_write(folder_ / kPartialName);
  partial.reserve(file.bytes);
  fill(partial);
  partial.sync();

  std::string errors;
  for (const Item& item : file.items) {
    const auto error =
        item.layer != nullptr ? plan_.report.layers[item.report_index].error : std::nullopt;
    if (error) errors += fmt::format("\n{} {}", item.report_index, *error);
  }
  if (!errors.empty()) append_to_journal(errors);
  in_folder(folder_, [&] {
    const fs::path path = folder_ / file.name;
    fs::create_directories(path.parent_path());
    fs::rename(folder_ / kPartialName, path);
    has_files_ = true;
    sync_folder(path.parent_path());
  });
}

void Destination::finish() {
  in_folder(folder_, [&] {
    fs::remove(folder_ / kJournalName);
    sync_folder(folder_);
  });
}

void Destination::append_to_journal(const std::string& text) const {
  const NamedFile journal = NamedFile::to_write(folder_ / kJournalName);
  journal.write(journal.size(), std::as_bytes(std::span(text)));
  journal.sync();
}

}  // namespace blockjit::conversion
