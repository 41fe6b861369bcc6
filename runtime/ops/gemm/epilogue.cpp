#include "runtime/ops/gemm/epilogue.hpp"

#include "templates/common/cast_block.hpp"

namespace blockjit {

RowEpilogue::RowEpilogue(const Kernel::State& kernel, const GemmSpec& spec,
                         const ViewCheck::Stack& encode_scales)
    : encode_scales_(encode_scales) {
  if (spec.gate != Gate::none) gate_ = CpuStage::of(kernel, RouteName::always, 0);
  if (!spec.quantized_out) return;
  const Kernel::State& quantizer = kernel.parts[1];
  const Format& format = *spec.quantized_out;
  const RouteName route = has_global_scale(format) ? RouteName::given : RouteName::always;
  const bool is_swizzled = ScaleGrid(format, 1, 1).swizzled();
  if (is_swizzled) clear_ = CpuStage::of(quantizer, route, 0);
  quantize_ = CpuStage::of(quantizer, route, is_swizzled ? 1 : 0);
}

void RowEpilogue::clear_padding(const PassMatrix& out, std::int64_t m) const {
  if (clear_.function == nullptr) return;
  common::CastBlock block;
  block.pass.rows = m;
  block.scales = out.scales;
  run_generated(Executor::this_thread(), 1, {clear_.function, &block});
}

void RowEpilogue::run(const GroupPass& pass, const RawMatrix& sums, const PassMatrix& out,
                      Executor& executor) const {
  const CpuStage& first = gate_.function != nullptr ? gate_ : quantize_;
  run_tasks(first.threads_for(pass.rows, executor), pass.rows, [&](std::int64_t row) {
    finish_row(std::ranges::upper_bound(pass.groups, row, {}, &GroupRows::first_in_pass)[-1], row,
               sums, out);
  });
}

void RowEpilogue::finish_row(const GroupRows& group, std::int64_t row, const RawMatrix& sums,
                             const PassMatrix& out) const {
  const Pass out_row{.row_begin = out.first_row(group) + row - group.first_in_pass, .rows = 1};
  // Every row of this matrix is the one row of sums.
  const RawMatrix own_sums{.data = sums.at(row, 0), .col_stride = sums.col_stride};
  const bool quantizes = quantize_.function != nullptr;
  if (gate_.function != nullptr) {
    common::EpilogueBlock block;
    block.pass = out_row;
    block.sums = sums;
    block.out = quantizes ? own_sums : out.values;
    gate_.function(&block, row);
  }
  if (!quantizes) return;
  const common::CastBlock block{.pass = out_row,
                                .plain = own_sums,
                                .codes = out.values,
                                .scales = out.scales,
                                .global_scale = encode_scales_.at(group.group)};
  for (std::int64_t task = 0; task < quantize_.stage->tasks_across; ++task)
    quantize_.function(&block, task);
}

}  // namespace blockjit
