#include "codegen/x86/tile_map.hpp"

namespace blockjit::x86 {

RowBlock::RowBlock(Assembler& as, const Geometry& geometry)
    : first_row(as.variable()),
      rows(as.variable()),
      chunk_stride(as.variable()),
      activations(as.variable()) {
  const Tiling& tiling = geometry.tiling;
  as.imul(rax, rax, tiling.block_rows);
  as.mov(first_row, rax);

  as.imul(rcx, rax, geometry.prepared.chunks * geometry.prepared.row_bytes);
  as.add(rcx, Assembler::field(offsetof(GemmBlock, pass.scratch)));
  as.mov(activations, rcx);

  as.neg(rax);
  as.add(rax, Assembler::field(offsetof(GemmBlock, pass.rows)));
  as.clamp(rax, tiling.block_rows);
  as.mov(rows, rax);

  as.add(rax, tiling.rows - 1);
  as.divide_rax(tiling.rows);
  as.imul(rax, rax, tiling.rows * geometry.prepared.row_bytes);
  as.mov(chunk_stride, rax);
}

TaskTile TaskTile::find(const StageContext& context) {
  const auto& [as, geometry, frame] = context;
  const Address cols_end = as.variable();
  as.mov(rax, rsi);
  as.xor_(edx, edx);
  if (geometry.tiling.splits_k) {
    as.mov(rcx, geometry.map.segments);
    as.div(rcx);
    as.imul(rdx, rdx, geometry.segment_bytes());
  }
  as.mov(frame.task_start, rdx);
  as.xor_(edx, edx);
  as.mov(rcx, ceil_div(geometry.spec.n, geometry.map.task_cols));
  as.div(rcx);
  as.imul(rdx, rdx, geometry.map.task_cols);
  as.mov(frame.first_col, rdx);
  as.add(rdx, geometry.map.task_cols);
  as.clamp(rdx, geometry.spec.n);
  as.mov(cols_end, rdx);
  return {.cols_end = cols_end, .rows = RowBlock(as, geometry)};
}

void TaskTile::each_block(const StageContext& context, const Emit& body) const {
  Assembler& as = context.as;
  const Geometry& geometry = context.geometry;
  as.loop(context.frame.first_col, geometry.map.block_cols, cols_end, [&] {
    as.mov(rax, geometry.spec.n);
    as.sub(rax, context.frame.first_col);
    as.clamp(rax, geometry.map.block_cols);
    as.mov(context.frame.cols, rax);
    body();
  });
}

}  // namespace blockjit::x86
