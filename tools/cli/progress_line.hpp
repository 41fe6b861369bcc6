#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>

namespace blockjit::cli {

/// One line on stderr that is redrawn on a terminal, and otherwise a line now and then.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_terminal_ && shown_at_ > 0) std::fputc('\n', stderr);
  }

  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  void show(const std::string& line, bool is_last) {
    const bool is_hidden = is_terminal_ && shown_at_ == 0;
    if (!is_last && !is_hidden && seconds() - shown_at_ < (is_terminal_ ? 0.2 : 5)) return;
    shown_at_ = seconds();
    std::fputs((is_terminal_ ? "\r" + line + "\x1B[K" : line + "\n").c_str(), stderr);
  }

  /// Takes the line off a terminal, so that other output can follow.
  void hide() {
    if (!is_terminal_ || shown_at_ == 0) return;
    std::fputs("\r\x1B[K", stderr);
    shown_at_ = 0;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_terminal_ = ::isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  double shown_at_ = 0;
};

}  // namespace blockjit::cli
