#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

/// Reading the files that users type: manifests and templates.
namespace blockjit {

/// Throws `bad_file` if the bytes, which are from `path`, are not text.
void need_text(const std::filesystem::path& path, std::string_view bytes);

/// Throws `bad_file` if the file cannot be read, is not text, or has over `most` bytes.
std::string read_text(const std::filesystem::path& path,
                      std::size_t most = std::numeric_limits<std::size_t>::max());

/// Undoes what editors do to text: a BOM, and other line ends.
std::string plain_lines(std::string_view text);

/// The same, and it also replaces the no-break spaces of text that was copied from a web page.
std::string plain_text(std::string_view text);

}  // namespace blockjit
