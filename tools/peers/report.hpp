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

/// Their names: with bf16 activations, and with quantized ones.
using Modes = std::array<std::string, 2>;

struct Row {
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t m = 0;
  std::vector<double> peer_seconds;
  std::array<Outcome, 2> ours;
  double bytes_per_second = 0;
  double flops_per_second = 0;
  double packed_memory = 0;  ///< With the scales, over the checkpoint's.
};

// The report is Markdown.
void print_titles(const std::vector<std::string>& titles);
void print_header(const std::vector<std::string>& peer_names, const Modes& modes);
void print_row(const Row& row);
void print_summary(const std::vector<Row>& rows, const Modes& modes);

}  // namespace blockjit::peers
