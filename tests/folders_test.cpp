// Includes run one way through the folders, as docs/architecture.md lists them.

#include <regex>

#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

namespace fs = std::filesystem;

/// Each may include only those before it.
constexpr auto kFolders = std::to_array<std::string_view>(
    {"codegen", "codegen/x86", "codegen/llvm", "codegen/cuda", "runtime/base", "runtime/cpu",
     "runtime/cuda", "runtime/cache", "runtime/ops", "runtime", "runtime/reference",
     "runtime/measure", "runtime/linear", "runtime/checkpoint", "runtime/model",
     "runtime/convert"});

TEST(Folders, NoFolderIncludesALaterOne) {
  const std::regex include(R"re(#include "(.*)/[^/]*")re");
  int includes = 0;
  for (const auto* folder = kFolders.begin(); folder != kFolders.end(); ++folder) {
    for (const auto& entry : fs::directory_iterator(fs::path(BLOCKJIT_SOURCE) / *folder)) {
      const fs::path& file = entry.path();
      // That file is the table of back ends.
      if (is_directory(file) || file.filename() == "backends.cpp") continue;
      std::ifstream text(file);
      std::smatch found;
      for (std::string line; std::getline(text, line);) {
        if (!line.starts_with('#') || !std::regex_match(line, found, include)) continue;
        ++includes;
        EXPECT_LE(std::ranges::find(kFolders, found.str(1)), folder) << file << " has " << line;
      }
    }
  }
  EXPECT_GT(includes, 100);
}

}  // namespace
}  // namespace blockjit::test
