#pragma once

#include <fmt/format.h>

#include <fstream>

#include <nlohmann/json.hpp>

#include <blockjit/tensor_view.hpp>

#include "codegen/sizes.hpp"
#include "codegen/temporary_folder.hpp"
#include "tests/support/variable.hpp"

namespace blockjit::test {

/// What the simulator counts for each launch that `calls` makes and waits for. It counts the reads
/// of each matrix of `stack` apart, and those must lie in order on the GPU.
template <typename Calls>
std::vector<nlohmann::json> launch_counts(const TensorView& stack, const Calls& calls) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "counts";
  const std::string watch =
      fmt::format("{},{},{}", reinterpret_cast<std::uintptr_t>(stack.data()),
                  bytes_of(stack.dtype(), stack.strides()[0]), stack.shape()[0]);
  const Variable counting("CUDA_SIM_COUNTS", path.c_str());
  const Variable watching("CUDA_SIM_WATCH", watch.c_str());
  calls();
  std::vector<nlohmann::json> launches;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) launches.push_back(nlohmann::json::parse(line));
  return launches;
}

/// The bytes that these launches read from each matrix.
inline std::vector<std::int64_t> reads_of_matrices(const std::vector<nlohmann::json>& launches) {
  std::vector<std::int64_t> all;
  for (const nlohmann::json& launch : launches) {
    const std::vector<std::int64_t> own = launch.at("watched_read_bytes");
    all.resize(own.size());
    std::ranges::transform(all, own, all.begin(), std::plus{});
  }
  return all;
}

}  // namespace blockjit::test
