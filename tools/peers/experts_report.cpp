#include "tools/peers/experts_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <map>

#include "tools/peers/report.hpp"

namespace blockjit::peers {
namespace {

/// The geometric mean, and then the least and the greatest.
std::string summary_of(const std::vector<double>& ratios) {
  if (ratios.empty()) return "not timed";
  double sum = 0;
  for (const double ratio : ratios) sum += std::log(ratio);
  const auto [least, most] = std::ranges::minmax(ratios);
  return fmt::format("{:.2f} ({:.2f} to {:.2f})",
                     std::exp(sum / static_cast<double>(ratios.size())), least, most);
}

/// Each row's speedup over the fastest of the peers that `counts`.
std::vector<double> speedups(const std::vector<ExpertsRow>& rows,
                             const std::function<bool(const ExpertsRow::Peer&)>& counts,
                             bool with_int8 = false) {
  std::vector<double> result;
  for (const ExpertsRow& row : rows) {
    auto peers = row.peers;
    std::erase_if(peers, [&](const auto& peer) { return !counts(peer) || peer.seconds == 0; });
    const double gain = with_int8 ? row.int8_gain : 1;
    if (!peers.empty() && gain != 0)
      result.push_back(gain * std::ranges::min(peers, {}, &ExpertsRow::Peer::speedup).speedup);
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
  if (first.int8_gain != 0) titles.emplace_back("with int8, ms");
  for (const auto& peer : first.peers) titles.push_back(peer.name + " ms (speedup)");
  print_titles(titles);
}

void print_experts_row(const ExpertsRow& row) {
  fmt::print("| {} | {:.2f} | {:.0f}% | {:.2f} |", row.m, 1e3 * row.seconds, 100 * row.roofline,
             row.over_dense);
  if (row.int8_gain != 0) fmt::print(" {:.2f} |", 1e3 * row.seconds / row.int8_gain);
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
  print_titles({"Tokens", "over every peer", "over exact peers", "with int8, over every peer",
                "roofline", "time over dense"});
  const auto any = [](const ExpertsRow::Peer& /*peer*/) { return true; };
  for (const auto& [m, group] : by_tokens) {
    fmt::print("| {} | {} | {} | {} | {} | {} |\n", m, summary_of(speedups(group, any)),
               summary_of(speedups(group, &ExpertsRow::Peer::is_exact)),
               summary_of(speedups(group, any, true)),
               summary_of(column(group, &ExpertsRow::roofline)),
               summary_of(column(group, &ExpertsRow::over_dense)));
  }
}

}  // namespace blockjit::peers
