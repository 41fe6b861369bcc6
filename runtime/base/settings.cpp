#include "runtime/base/settings.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

namespace fs = std::filesystem;

constexpr int kMostThreads = 1024;

/// Empty if unset. A set-user-ID program must not load code from a folder that its caller names.
std::string_view variable(const char* name) {
  const char* value = ::secure_getenv(name);
  return value != nullptr ? value : "";
}

/// The option, or else the parsed variable, or else nothing.
template <typename T, typename Parse>
std::optional<T> choose(const std::optional<T>& option, const char* name, Parse parse) {
  const std::string_view text = variable(name);
  if (option || text.empty()) return option;
  try {
    return parse(text);
  } catch (const Error& error) {
    fail(ErrorCode::invalid_argument, "{}: {}", name, error.what());
  }
}

bool parse_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "on" || word == "1" || word == "true" || word == "yes") return true;
  if (word == "off" || word == "0" || word == "false" || word == "no") return false;
  fail(ErrorCode::invalid_argument, "{} is neither on nor off", quote(text));
}

int parse_threads(std::string_view text) {
  const std::int64_t threads = parse_integer(text).value_or(0);
  if (threads < 1 || threads > kMostThreads) {
    fail(ErrorCode::invalid_argument, "the number of threads is {}, but must be from 1 to {}",
         quote(text), kMostThreads);
  }
  return static_cast<int>(threads);
}

LogLevel parse_level(std::string_view text) {
  constexpr std::array kNames{"trace", "debug", "info", "warn", "error", "off"};
  const std::string word = lower_case(text);
  if (word == "warning") return LogLevel::warn;
  for (std::size_t level = 0; level < kNames.size(); ++level) {
    if (word == kNames[level]) return static_cast<LogLevel>(level);
  }
  fail(ErrorCode::invalid_argument, "{} is not trace, debug, info, warn, error or off",
       quote(text));
}

std::vector<fs::path> parse_folders(std::string_view text) {
  const auto pieces = split(text, ':');
  return {pieces.begin(), pieces.end()};
}

fs::path default_cache_dir() {
  if (const fs::path xdg = variable("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "blockjit";
  if (const fs::path home = variable("HOME"); home.is_absolute()) return home / ".cache/blockjit";
  return {};
}

/// So that the cache stays put if the process changes its working folder.
fs::path anchored(const fs::path& folder) {
  std::error_code error;
  const fs::path absolute = fs::absolute(folder, error);
  return error ? folder : absolute;
}

}  // namespace

std::int64_t parse_size(std::string_view text) {
  std::string word = lower_case(text);
  std::erase(word, ' ');
  double size = 0;
  const char* const end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, size, std::chars_format::fixed);
  std::string_view unit(stop, end);
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  if (power > 0) unit.remove_prefix(unit.substr(1) == "i" || unit.substr(1) == "ib" ? 2 : 1);
  size = std::ldexp(size, 10 * static_cast<int>(power));
  if (error == std::errc{} && (unit.empty() || unit == "b") && size >= 0 && size < 0x1p62) {
    return static_cast<std::int64_t>(size);
  }
  fail(ErrorCode::invalid_argument, "{} is not a size such as 500M or 2G", quote(text));
}

Settings::Settings(const RuntimeOptions& options)
    : cache_max_size(choose(options.cache_max_size, "BLOCKJIT_CACHE_MAX_SIZE", parse_size)),
      jit(choose(options.jit, "BLOCKJIT_JIT", parse_switch).value_or(true)),
      cpu_target(choose(options.cpu_target, "BLOCKJIT_CPU_TARGET",
                        [](std::string_view text) { return Target(text); })),
      num_threads(choose(options.num_threads, "BLOCKJIT_NUM_THREADS", parse_threads)),
      // perf sets this variable for the programs that it starts.
      perf_map(choose(options.perf_map, "BLOCKJIT_PERF_MAP", parse_switch)
                   .value_or(!variable("PERF_BUILDID_DIR").empty())),
      log_level(choose(options.log_level, "BLOCKJIT_LOG", parse_level).value_or(LogLevel::warn)) {
  if (options.num_threads) num_threads = parse_threads(std::to_string(*options.num_threads));
  if (cache_max_size && *cache_max_size < 0) {
    fail(ErrorCode::invalid_argument, "cache_max_size is {}, which is negative", *cache_max_size);
  }
  if (cache_max_size == 0) cache_max_size.reset();

  const auto as_path = [](std::string_view text) { return fs::path(text); };
  toolchain.nvrtc = choose(options.nvrtc, "BLOCKJIT_NVRTC", as_path).value_or("");
  toolchain.clang = choose(options.clang, "BLOCKJIT_CLANG", as_path).value_or("");
  record = anchored(choose(options.record, "BLOCKJIT_RECORD", as_path).value_or(""));
  const auto chosen = choose(options.cache_dir, "BLOCKJIT_CACHE_DIR", as_path);
  cache_dir_is_default = !chosen;
  cache_dir = anchored(chosen ? *chosen : default_cache_dir());
  if (const auto folders = choose(options.cache_path, "BLOCKJIT_CACHE_PATH", parse_folders)) {
    for (const fs::path& folder : *folders) {
      if (!folder.empty()) cache_path.push_back(anchored(folder));
    }
  }
}

}  // namespace blockjit
