#include "runtime/cpu/loaded_variant.hpp"

#include <cstring>

namespace blockjit {

LoadedVariant::LoadedVariant(Variant variant, const Binary& binary)
    : variant_(std::move(variant)), code_(binary.code.size()) {
  std::memcpy(code_.bytes().data(), binary.code.data(), binary.code.size());
  code_.make_executable();
  for (std::size_t placement = 0; placement < kPlacements; ++placement) {
    for (const CpuStage& stage : variant_.stages[placement]) {
      std::byte* const entry = &code_.bytes()[binary.find(stage.symbol)->offset];
      functions_[placement].push_back(reinterpret_cast<StageFunction>(entry));
    }
  }
}

void LoadedVariant::run(GemmBlock& block, std::int64_t m, Placement placement,
                        Executor& executor) const {
  const auto& stages = variant_.stages[static_cast<std::size_t>(placement)];
  const auto& functions = functions_[static_cast<std::size_t>(placement)];
  for (block.row_begin = 0; block.row_begin < m; block.row_begin += block.rows) {
    block.rows = std::min(m - block.row_begin, variant_.rows_per_pass);
    for (std::size_t i = 0; i < stages.size(); ++i) {
      const std::int64_t tasks = stages[i].tasks(block.rows);
      const bool parallel = tasks > 1 && block.rows >= stages[i].parallel_from_rows;
      (parallel ? executor : Executor::this_thread()).parallel_for(tasks, {functions[i], &block});
    }
  }
}

}  // namespace blockjit
