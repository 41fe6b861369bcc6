#pragma once

#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "codegen/temporary_folder.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {

using nlohmann::json;

class Command : public testing::Test {
 protected:
  /// Runs a shell command in the test's folder, with the built programs on the PATH.
  int run(const std::string& command) {
    ::setenv("TEST_FOLDER", folder.path().c_str(), 1);
    ::setenv("TEST_PROGRAMS", std::filesystem::canonical("/proc/self/exe").parent_path().c_str(),
             1);
    const std::string script =
        R"(cd "$TEST_FOLDER" && export PATH="$TEST_PROGRAMS:$PATH" BLOCKJIT_CACHE_DIR=cache && )" +
        command + " >out 2>err";
    const int status = std::system(script.c_str());
    out = read_file(folder.path() / "out");
    err = read_file(folder.path() / "err");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  json run_json(const std::string& command) {
    EXPECT_EQ(run(command + " --json"), 0) << err;
    return json::parse(out);
  }

  TemporaryFolder folder;
  std::string out;
  std::string err;
};

}  // namespace blockjit::test
