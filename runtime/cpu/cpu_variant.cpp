#include "runtime/cpu/cpu_variant.hpp"

#include <bit>
#include <cstring>

#include "runtime/base/posix.hpp"
#include "runtime/cpu/host.hpp"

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

CpuVariant::CpuVariant(const Variant& variant, const Binary& binary)
    : LoadedVariant(variant), code_(load(variant, binary)) {
  for (const Route& route : variant.routes) {
    std::vector<StageFunction>& functions = functions_.emplace_back();
    for (const Stage& stage : route.stages) {
      functions.push_back(
          std::bit_cast<StageFunction>(code_.base + binary.find(stage.symbol)->offset));
    }
  }
}

void CpuVariant::run(const Launch& launch) const {
  const int threads = launch.executor->threads();
  const Route& route = variant().route(launch.route, launch.m, threads);
  each_stage(launch, route, [&](std::size_t index, const Stage& stage, std::int64_t tasks) {
    const bool parallel =
        tasks > 1 && launch.block.rows >= ceil_div(stage.parallel_from_rows, launch.matrices);
    const Executor::Task task(function(route, index), &launch.block);
    if (parallel && stage.reads_weights && threads > 1 && tasks > stage.tasks_across) {
      run_tasks(*launch.executor, tasks,
                [&](std::int64_t number) { task(stage.banded_task(number, tasks, threads)); });
    } else {
      run_generated(parallel ? *launch.executor : Executor::this_thread(), tasks, task);
    }
  });
}

void CpuVariant::run_entry(const EntryLaunch& launch) const {
  const std::int64_t tasks = launch.grid[0];
  run_generated(tasks > 1 ? *launch.executor : Executor::this_thread(), tasks,
                {functions_.front().front(), launch.block});
}

}  // namespace blockjit
