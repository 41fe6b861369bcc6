#include "tools/peers/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <set>

namespace blockjit::peers {
namespace {

void print_group(const std::vector<Row>& rows, const std::string& label, std::int64_t first_m,
                 std::int64_t last_m) {
  std::vector<Row> group = rows;
  std::erase_if(group, [&](const Row& row) { return row.m < first_m || row.m > last_m; });
  if (group.empty()) return;
  const auto count = static_cast<double>(group.size());
  fmt::print("| {} |", label);
  for (std::size_t mode = 0; mode < group.front().ours.size(); ++mode) {
    Outcome sum;
    Outcome worst = group.front().ours[mode];
    for (const Row& row : group) {
      const Outcome& outcome = row.ours[mode];
      sum.speedup += std::log(outcome.speedup);
      sum.roofline += outcome.roofline;
      sum.in_place += std::log(outcome.in_place);
      worst.speedup = std::min(worst.speedup, outcome.speedup);
      worst.in_place = std::min(worst.in_place, outcome.in_place);
    }
    fmt::print(" {:.2f} ({:.2f}) | {:.0f}% | {:.2f} ({:.2f}) |", std::exp(sum.speedup / count),
               worst.speedup, 100 * sum.roofline / count, std::exp(sum.in_place / count),
               worst.in_place);
  }
  fmt::print("\n");
}

}  // namespace

void print_titles(const std::vector<std::string>& titles) {
  std::string rule = "|";
  fmt::print("\n|");
  for (const std::string& title : titles) {
    fmt::print(" {} |", title);
    rule += "--:|";
  }
  fmt::print("\n{}\n", rule);
}

void print_header(const Row& first) {
  std::vector<std::string> titles{"N", "K", "M"};
  for (const PeerTime& peer : first.peers) titles.push_back(peer.name + " ms");
  for (const Outcome& outcome : first.ours)
    titles.insert(titles.end(), {outcome.mode + " ms", "speedup", "roofline", "in place"});
  print_titles(titles);
}

void print_row(const Row& row) {
  fmt::print("| {} | {} | {} |", row.n, row.k, row.m);
  const auto print_time = [](double seconds) {
    fmt::print(" {:.{}f} |", 1e3 * seconds, seconds < 1e-3 ? 3 : 2);
  };
  for (const PeerTime& peer : row.peers)
    peer.seconds == 0 ? fmt::print(" not timed |") : print_time(peer.seconds);
  for (const Outcome& outcome : row.ours) {
    print_time(outcome.seconds);
    fmt::print(" {:.2f} | {:.0f}% | {:.2f} |", outcome.speedup, 100 * outcome.roofline,
               outcome.in_place);
  }
  fmt::print("\n");
  std::fflush(stdout);
}

void print_summary(const std::vector<Row>& rows) {
  std::vector<std::string> titles{"M"};
  for (const Outcome& outcome : rows.front().ours)
    titles.insert(titles.end(),
                  {outcome.mode + " speedup (worst)", "roofline", "in place (worst)"});
  print_titles(titles);
  std::set<std::int64_t> sizes;
  for (const Row& row : rows) sizes.insert(row.m);
  for (const std::int64_t m : sizes) print_group(rows, std::to_string(m), m, m);
  print_group(rows, "from 64", 64, *sizes.rbegin());

  const auto [least_bytes, most_bytes] = std::ranges::minmax(rows, {}, &Row::bytes_per_second);
  const auto [least_flops, most_flops] = std::ranges::minmax(rows, {}, &Row::flops_per_second);
  fmt::print("\nThe ceilings ranged over {:.0f}-{:.0f} GB/s and {:.0f}-{:.0f} GFLOP/s.\n",
             least_bytes.bytes_per_second / 1e9, most_bytes.bytes_per_second / 1e9,
             least_flops.flops_per_second / 1e9, most_flops.flops_per_second / 1e9);
  fmt::print("Packed weights take at most {:.1f}% more memory than the checkpoint's.\n",
             100 * (std::ranges::max(rows, {}, &Row::packed_memory).packed_memory - 1));
}

}  // namespace blockjit::peers
