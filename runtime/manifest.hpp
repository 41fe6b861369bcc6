#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/prewarm.hpp>

namespace blockjit {

/// The manifest that a cache folder keeps of all that was prewarmed into it.
inline constexpr const char* kFolderManifest = "manifest.txt";

/// Where it keeps the sources of the templates among those.
inline constexpr const char* kFolderTemplates = "templates";

struct ManifestLine {
  Spec spec;
  /// From the comment "# prewarmed for TARGET", which each line of a folder's manifest has.
  std::optional<Target> target{};
  std::string origin{};  ///< "FILE:LINE: ", to start a message.

  /// A template's files are named by their paths from `folder`, if they lie under it.
  [[nodiscard]] std::string text(const std::filesystem::path& folder = {}) const;
};

/// As `read_manifest`, but with every repeat.
std::vector<ManifestLine> read_manifest_lines(const std::filesystem::path& path);

/// Appends the lines that the file lacks, all or none. Any number of processes may do so at once.
/// Throws `system`.
void append_to_manifest(const std::filesystem::path& path, const std::vector<ManifestLine>& lines);

/// Without repeats.
std::vector<Spec> specs_of(const std::vector<ManifestLine>& lines);

}  // namespace blockjit
