#include "runtime/base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <mutex>
#include <utility>

namespace blockjit {
namespace {

// The two enums agree from `trace` to `error`.
spdlog::level::level_enum to_spdlog(LogLevel level) {
  static_assert(static_cast<int>(LogLevel::error) == spdlog::level::err);
  return level == LogLevel::off ? spdlog::level::off
                                : static_cast<spdlog::level::level_enum>(level);
}

class HostSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit HostSink(Log::Sink sink) : sink_(std::move(sink)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    sink_(static_cast<LogLevel>(message.level), {message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  Log::Sink sink_;
};

spdlog::sink_ptr make_sink(const Log::Sink& sink) {
  if (sink) return std::make_shared<HostSink>(sink);
  return std::make_shared<spdlog::sinks::stderr_sink_mt>();
}

}  // namespace

Log::Log(LogLevel level, const Sink& sink)
    : logger_(std::make_shared<spdlog::logger>("blockjit", make_sink(sink))) {
  logger_->set_level(to_spdlog(level));
  logger_->set_pattern("[%n] %l: %v");
}

void Log::write(LogLevel level, std::string_view message) const {
  logger_->log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace blockjit
