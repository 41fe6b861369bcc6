#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace blockjit::peers {

/// How one of our ways to run a layer did at one shape. Each ratio is a median of paired rounds.
struct Outcome {
  std::string mode{};
  double seconds = 0;
  double speedup = 0;   ///< Over the peer against which it does worst.
  double roofline = 0;  ///< The share of it.
  double in_place = 0;  ///< The speed in place, over the packed speed.
};

struct PeerTime {
  std::string name;
  double seconds = 0;  ///< Or 0 if it was not timed.
};

struct Row {
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t m = 0;
  std::vector<PeerTime> peers{};
  std::vector<Outcome> ours{};
  double bytes_per_second = 0;
  double flops_per_second = 0;
  double packed_memory = 0;  ///< With the scales, over the checkpoint's.
};

// The report is Markdown.
void print_titles(const std::vector<std::string>& titles);
void print_header(const Row& first);
void print_row(const Row& row);
void print_summary(const std::vector<Row>& rows);

}  // namespace blockjit::peers
