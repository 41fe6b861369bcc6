#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "codegen/spec_text.hpp"
#include "codegen/text.hpp"

/// Values as a person reads them.
namespace blockjit::cli {

inline constexpr const char* kSimulatedTimes =
    "this GPU is simulated, so its times are meaningless";

inline bool is_simulated(const std::string& gpu_name) {
  return gpu_name.find("simulated") != std::string::npos;
}

inline std::string size_text(double bytes) {
  if (bytes < 1e3) return fmt::format("{:.0f} B", bytes);
  if (bytes < 1e6) return fmt::format("{:.1f} kB", bytes / 1e3);
  if (bytes < 1e9) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.2f} GB", bytes / 1e9);
}

inline std::string range_text(const MRange& m) {
  return m.max == MRange{}.max ? fmt::format("{} and up", m.min) : to_string(m);
}

/// Text from a file must not steer the terminal.
inline std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

}  // namespace blockjit::cli
