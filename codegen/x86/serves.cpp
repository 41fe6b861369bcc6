#include "codegen/fast_formats.hpp"
#include "codegen/target_table.hpp"
#include "codegen/x86/planner.hpp"

namespace blockjit::x86 {

bool serves(const Spec& any, Target target) {
  return any.op() == Op::gemm && has_feature(target, Feature::avx2) && has_fast_formats(any.gemm());
}

}  // namespace blockjit::x86
