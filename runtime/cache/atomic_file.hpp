#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string_view>

/// Each failure is a `std::system_error`.
namespace blockjit {

/// Readers see the old file or the new one, whole, even after a crash. A crash may leave a file
/// named PATH.HEX.tmp, with 16 digits.
void write_atomically(const std::filesystem::path& path, std::string_view bytes);

/// Unlike `create_directories`, it does not let a umask of 0 make them world-writable.
void make_folders(const std::filesystem::path& path, mode_t mode);

}  // namespace blockjit
