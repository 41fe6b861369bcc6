#include "runtime/cpu/loaded_variant.hpp"

#include <bit>
#include <cstring>

#include "runtime/posix.hpp"

namespace blockjit {
namespace {

LoadedCode load(const Variant& variant, const Binary& binary) {
  if (variant.backend->form == CodeForm::object) {
    return link_object(binary, *binary.find(variant.routes.front().stages.front().symbol));
  }
  const auto image = std::make_shared<Mapping>(binary.code.size());
  std::memcpy(image->bytes().data(), binary.code.data(), binary.code.size());
  image->make_executable();
  return {.owner = image, .base = reinterpret_cast<std::uintptr_t>(image->bytes().data())};
}

}  // namespace

LoadedVariant::LoadedVariant(Variant variant, const Binary& binary)
    : variant_(std::move(variant)), code_(load(variant_, binary)) {
  for (const Route& route : variant_.routes) {
    std::vector<StageFunction>& functions = functions_.emplace_back();
    for (const CpuStage& stage : route.stages) {
      functions.push_back(
          std::bit_cast<StageFunction>(code_.base + binary.find(stage.symbol)->offset));
    }
  }
}

void LoadedVariant::run(Pass& block, std::size_t route, std::int64_t m, std::int64_t matrices,
                        Executor& executor) const {
  const std::vector<CpuStage>& stages = variant_.routes[route].stages;
  for (block.row_begin = 0; block.row_begin < m; block.row_begin += block.rows) {
    block.rows = std::min(m - block.row_begin, variant_.rows_per_pass);
    for (std::size_t i = 0; i < stages.size(); ++i) {
      const std::int64_t tasks = stages[i].tasks(block.rows) * matrices;
      const bool parallel =
          tasks > 1 && block.rows >= ceil_div(stages[i].parallel_from_rows, matrices);
      (parallel ? executor : Executor::this_thread())
          .parallel_for(tasks, {functions_[route][i], &block});
    }
  }
}

}  // namespace blockjit
