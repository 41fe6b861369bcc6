// Includes run one way through the folders, as docs/architecture.md lists them.

#include <regex>

#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

namespace fs = std::filesystem;

/// Each may include only those before it. A folder that is not listed is part of its parent.
constexpr auto kFolders = std::to_array<std::string_view>(
    {"templates/common", "templates/cpu", "templates/arm",     "templates/cuda",
     "templates",        "codegen/ops",   "codegen",           "codegen/x86",
     "codegen/llvm",     "codegen/arm",   "codegen/cuda",      "codegen/user",
     "runtime/base",     "runtime/cpu",   "runtime/cuda",      "runtime/cache",
     "runtime/call",     "runtime",       "runtime/reference", "runtime/measure",
     "runtime/ops",      "models/linear", "models/checkpoint", "models/specs",
     "models/convert"});

/// All that models/ may include from below, besides the public headers: helpers for errors, text,
/// sizes, files, threads and checking arguments. None of them plans, compiles, caches or launches a
/// kernel.
constexpr auto kHelpersOfModels = std::to_array<std::string_view>(
    {"codegen/fail.hpp", "codegen/format_rules.hpp", "codegen/sizes.hpp", "codegen/spec_text.hpp",
     "codegen/text.hpp", "runtime/base/posix.hpp", "runtime/base/settings.hpp",
     "runtime/base/view_check.hpp", "runtime/call/call_check.hpp", "runtime/call/workspace.hpp",
     "runtime/cpu/openmp_executor.hpp", "runtime/cuda/host_copy.hpp", "runtime/cuda/memory.hpp"});

struct Include {
  std::string file;
  std::string header;  ///< A public one starts with "blockjit/".
};

std::vector<Include> includes_under(std::initializer_list<const char*> tops) {
  const std::regex pattern(R"re(#include (?:"(.*)"|<(blockjit/.*)>))re");
  std::vector<Include> all;
  for (const char* top : tops) {
    for (const auto& entry : fs::recursive_directory_iterator(fs::path(BLOCKJIT_SOURCE) / top)) {
      const fs::path& file = entry.path();
      std::ifstream text(file);
      std::smatch found;
      for (std::string line; !is_directory(file) && std::getline(text, line);) {
        if (!line.starts_with('#') || !std::regex_match(line, found, pattern)) continue;
        all.push_back({file.lexically_relative(BLOCKJIT_SOURCE), found.str(1) + found.str(2)});
      }
    }
  }
  EXPECT_GT(all.size(), 100U);
  return all;
}

/// Its place in the list.
std::ptrdiff_t layer_of(const fs::path& file) {
  // A descriptor is only declarations, and comes first. Its rules are built on the rest of
  // codegen/.
  if (file.parent_path() == "codegen/ops" && file.extension() == ".cpp")
    return layer_of("codegen/x");
  for (fs::path folder = file.parent_path(); !folder.empty(); folder = folder.parent_path()) {
    const auto* const found = std::ranges::find(kFolders, folder.string());
    if (found != kFolders.end()) return found - kFolders.begin();
  }
  ADD_FAILURE() << file << " is in none of the folders";
  return 0;
}

TEST(Folders, NoFolderIncludesALaterOne) {
  for (const auto& [file, header] : includes_under({"templates", "codegen", "runtime", "models"})) {
    // That file is the table of back ends.
    if (header.starts_with("blockjit/") || file == "codegen/backends.cpp") continue;
    EXPECT_LE(layer_of(header), layer_of(file)) << file << " includes " << header;
  }
}

TEST(Folders, TheRuntimeKnowsNoModel) {
  for (const auto& [file, header] : includes_under({"codegen", "runtime"})) {
    EXPECT_FALSE(exists(fs::path(BLOCKJIT_SOURCE) / "models/include" / header))
        << file << " includes " << header;
  }
}

TEST(Folders, ModelsReachKernelsOnlyThroughThePublicHeaders) {
  for (const auto& [file, header] : includes_under({"models"})) {
    if (header.starts_with("blockjit/") || header.starts_with("models/")) continue;
    EXPECT_THAT(kHelpersOfModels, testing::Contains(header)) << file;
  }
}

}  // namespace
}  // namespace blockjit::test
