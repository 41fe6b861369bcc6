#include "codegen/x86/row_block.hpp"

namespace blockjit::x86 {

RowBlock::RowBlock(Assembler& as, const Geometry& geometry)
    : first_row(as.variable()),
      rows(as.variable()),
      chunk_stride(as.variable()),
      records(as.variable()) {
  const Tiling& tiling = geometry.tiling;
  as.imul(rax, rax, tiling.block_rows);
  as.mov(first_row, rax);

  as.imul(rcx, rax, geometry.chunks() * geometry.record_bytes());
  as.add(rcx, Assembler::field(offsetof(GemmBlock, pass.scratch)));
  as.mov(records, rcx);

  as.neg(rax);
  as.add(rax, Assembler::field(offsetof(GemmBlock, pass.rows)));
  as.clamp(rax, tiling.block_rows);
  as.mov(rows, rax);

  as.add(rax, tiling.rows - 1);
  as.divide_rax(tiling.rows);
  as.imul(rax, rax, tiling.rows * geometry.record_bytes());
  as.mov(chunk_stride, rax);
}

}  // namespace blockjit::x86
