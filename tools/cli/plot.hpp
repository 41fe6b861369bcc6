#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <blockjit/benchmark.hpp>

namespace blockjit::cli {

/// One spec's measurements, in order of M.
struct Panel {
  std::string title;
  std::string setting;
  bool is_pinned = false;  ///< Whether the spec names its variant, so the planner had no choice.
  std::vector<Measurement> rows{};
};

/// Throws if a plot could not go there, so that no time is spent on it. It leaves the file alone.
void check_plot_path(const std::filesystem::path& path);

/// An SVG of speed against M, with the panels one under another. The planner's choice is a bold
/// line, among the roofline and the few variants that do best against it.
void write_plot(const std::filesystem::path& path, const std::vector<Panel>& panels);

}  // namespace blockjit::cli
