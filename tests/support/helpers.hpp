#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include <blockjit/error.hpp>
#include <blockjit/executor.hpp>

namespace blockjit::test {

/// Whether `action` throws an `Error` with this code, whose message holds `text`.
template <typename Action>
testing::AssertionResult fails_with(ErrorCode code, std::string_view text, const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(text) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "wanted '" << text << "', but got code "
                                       << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "wanted '" << text << "', but nothing was thrown";
}

inline constexpr bool kSanitized = sizeof(BLOCKJIT_SANITIZE) > 1;

/// Set by './run test --full'.
inline bool full_run() { return std::getenv("BLOCKJIT_TEST_FULL") != nullptr; }

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

/// Runs `body(0)` to `body(count - 1)`, each on a thread of its own.
template <typename Body>
void on_threads(int count, const Body& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

/// A host's executor. It hands out tasks from the last to the first.
class ThreadExecutor final : public Executor {
 public:
  explicit ThreadExecutor(int threads) : threads_(threads) {}

  void parallel_for(std::int64_t count, Task task) override {
    ++calls_;
    std::atomic<std::int64_t> left = count;
    on_threads(threads_, [&](int /*thread*/) {
      for (std::int64_t index = --left; index >= 0; index = --left) task(index);
    });
  }

  [[nodiscard]] int threads() const override { return threads_; }
  [[nodiscard]] int calls() const { return calls_; }

 private:
  int threads_;
  int calls_ = 0;
};

}  // namespace blockjit::test
