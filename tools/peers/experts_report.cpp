#include "tools/peers/experts_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>

#include "tools/peers/report.hpp"

namespace blockjit::peers {
namespace {

/// The geometric mean, and then the least and the greatest.
std::string summary_of(const std::vector<double>& ratios) {
  if (ratios.empty()) return "no peer";
  double sum = 0;
  for (const double ratio : ratios) sum += std::log(ratio);
  const auto [least, most] = std::ranges::minmax(ratios);
  return fmt::format("{:.2f} ({:.2f} to {:.2f})",
                     std::exp(sum / static_cast<double>(ratios.size())), least, most);
}

/// Each row's speedup over the fastest peer of one kind.
std::vector<double> speedups(const std::vector<ExpertsRow>& rows, bool over_exact) {
  std::vector<double> result;
  for (const ExpertsRow& row : rows) {
    auto peers = row.peers;
    std::erase_if(
        peers, [&](const auto& peer) { return peer.is_exact != over_exact || peer.seconds == 0; });
    if (!peers.empty())
      result.push_back(std::ranges::min(peers, {}, &ExpertsRow::Peer::speedup).speedup);
  }
  return result;
}

std::vector<double> column(const std::vector<ExpertsRow>& rows, double ExpertsRow::* field) {
  std::vector<double> result(rows.size());
  std::ranges::transform(rows, result.begin(), field);
  return result;
}

}  // namespace

void print_experts_header(const ExpertsRow& first) {
  std::vector<std::string> titles{"Tokens", "blockjit ms", "roofline", "time over dense"};
  for (const auto& peer : first.peers) titles.push_back(peer.name + " ms (speedup)");
  print_titles(titles);
}

void print_experts_row(const ExpertsRow& row) {
  fmt::print("| {} | {:.2f} | {:.0f}% | {:.2f} |", row.m, 1e3 * row.seconds, 100 * row.roofline,
             row.over_dense);
  for (const auto& peer : row.peers) {
    if (peer.seconds == 0) {
      fmt::print(" not timed |");
    } else {
      fmt::print(" {:.2f} ({:.2f}) |", 1e3 * peer.seconds, peer.speedup);
    }
  }
  fmt::print("\n");
  std::fflush(stdout);
}

void print_experts_summary(const std::vector<ExpertsRow>& rows) {
  std::map<std::int64_t, std::vector<ExpertsRow>> by_tokens;
  for (const ExpertsRow& row : rows) by_tokens[row.m].push_back(row);
  fmt::print("\n### Geometric means, and ranges\n");
  print_titles({"Tokens", "over exact peers", "over ggml", "roofline", "time over dense"});
  for (const auto& [m, group] : by_tokens) {
    fmt::print("| {} | {} | {} | {} | {} |\n", m, summary_of(speedups(group, true)),
               summary_of(speedups(group, false)), summary_of(column(group, &ExpertsRow::roofline)),
               summary_of(column(group, &ExpertsRow::over_dense)));
  }
}

}  // namespace blockjit::peers
