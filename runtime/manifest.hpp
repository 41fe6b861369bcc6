#pragma once

#include <filesystem>
#include <vector>

#include <blockjit/spec.hpp>

namespace blockjit {

/// Reads a text file with one spec a line. `#` starts a comment, and blank lines are skipped.
/// A bad line is an `invalid_spec` error that starts with "FILE:LINE:".
std::vector<Spec> read_manifest(const std::filesystem::path& path);

}  // namespace blockjit
