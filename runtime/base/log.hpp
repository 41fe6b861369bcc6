#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include <blockjit/runtime.hpp>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace blockjit {

/// A runtime's spdlog logger. It is in no registry, so a host's own spdlog never meets it.
class Log {
 public:
  using Sink = std::function<void(LogLevel, std::string_view)>;

  /// With an empty `sink`, messages go to stderr.
  Log(LogLevel level, const Sink& sink);

  void write(LogLevel level, std::string_view message) const;

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace blockjit
