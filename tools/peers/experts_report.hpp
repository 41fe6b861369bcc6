#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace blockjit::peers {

/// One layer at one number of tokens. Each ratio is a median of paired rounds.
struct ExpertsRow {
  struct Peer {
    std::string name;
    bool is_exact = false;
    double seconds = 0;  ///< Or 0 if it was not timed.
    double speedup = 0;  ///< Ours over it.
  };

  std::int64_t m = 0;
  double seconds = 0;
  double over_dense = 0;  ///< Our time, over that of dense GEMMs of the same bytes and multiplies.
  double roofline = 0;    ///< Our share of it.
  double int8_gain = 0;   ///< Our speed with int8 activations over ours without, or 0.
  std::vector<Peer> peers{};
};

// The report is Markdown.
void print_experts_header(const ExpertsRow& first);
void print_experts_row(const ExpertsRow& row);
void print_experts_summary(const std::vector<ExpertsRow>& rows);

}  // namespace blockjit::peers
