// What the general GEMM's planner shares with the Arm GEMM's.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/llvm/recipe.hpp"

namespace blockjit::ir {

/// The caller chooses `tile_rows` and `task_rows`, which this leaves at 0.
cpu::CommonGemmConstants common_gemm_constants(const GemmSpec& spec, Target target);

/// The stages `prepare` and `multiply`, for packed weights and for those in place. A second thread
/// is worth waking once a call has `parallel_multiplies` multiply-adds.
std::vector<Route> gemm_routes(const cpu::CommonGemmConstants& constants, std::int64_t task_cols,
                               std::int64_t parallel_multiplies);

}  // namespace blockjit::ir
