#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace blockjit::peers {

/// How one of our two kinds of layer did at one shape. Each ratio is a median of paired rounds.
struct Outcome {
  double seconds = 0;
  double speedup = 0;   ///< Over the peer against which it does worst.
  double roofline = 0;  ///< The share of it.
  double in_place = 0;  ///< The speed in place, over the packed speed.
};

inline constexpr std::array kModes{"W8A16", "W8A8"};

struct Row {
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t m = 0;
  std::vector<double> peer_seconds;
  std::array<Outcome, kModes.size()> ours;
  double bytes_per_second = 0;
  double flops_per_second = 0;
};

// The report is Markdown.
void print_header(const std::vector<std::string>& peer_names);
void print_row(const Row& row);
void print_summary(const std::vector<Row>& rows);

}  // namespace blockjit::peers
