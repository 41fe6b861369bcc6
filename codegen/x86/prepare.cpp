#include "codegen/x86/prepare.hpp"

#include "codegen/x86/records.hpp"
#include "codegen/x86/row_block.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kRow = r8;  // Within its block.
constexpr Reg64 kRowEnd = r9;

std::unique_ptr<SpanWriter> make_writer(Assembler& as, const Geometry& geometry) {
  if (geometry.integers()) return make_integer_writer(as, geometry);
  return geometry.pairs() ? make_pair_writer(as, geometry) : make_float_writer(as, geometry);
}

class PrepareEmitter {
 public:
  PrepareEmitter(Assembler& as, const Geometry& geometry)
      : as_(as), geometry_(geometry), writer_(make_writer(as, geometry)) {}

  void emit() {
    const Tiling& tiling = geometry_.tiling;
    const int rows = prepared_rows(geometry_);
    as_.imul(kRow, rsi, rows);
    as_.mov(rax, kRow);
    as_.divide_rax(tiling.block_rows);
    const RowBlock block(as_, geometry_);
    as_.sub(kRow, block.first_row);
    as_.lea(kRowEnd, ptr[kRow + rows]);
    as_.cmp(kRowEnd, block.rows);
    as_.cmovg(kRowEnd, block.rows);
    as_.loop(kRow, 1, kRowEnd, [&] { row(block); });
    if (tiling.rows > 1) pad(block);
  }

 private:
  // The task that has a block's last row fills the rest of its last register tile with zeros.
  void pad(const RowBlock& block) {
    Label done;
    as_.cmp(kRow, block.rows);
    as_.jl(done);
    as_.imul(kRow, kRow, geometry_.record_bytes());
    as_.cmp(kRow, block.chunk_stride);
    as_.jge(done);
    as_.zero(ymm0);
    as_.mov(kRecord, block.records);
    as_.count(kK, 1, geometry_.chunks(), [&] {
      as_.mov(rcx, kRow);
      as_.loop(rcx, kYmmBytes, block.chunk_stride, [&] { as_.vmovups(ptr[kRecord + rcx], ymm0); });
      as_.add(kRecord, block.chunk_stride);
    });
    as_.L(done);
  }

  void row(const RowBlock& block) {
    as_.mov(rax, kRow);
    as_.add(rax, block.first_row);
    as_.add(rax, Assembler::field(offsetof(GemmBlock, pass.row_begin)));
    writer_->begin_row();

    as_.imul(kRecord, kRow, geometry_.record_bytes());
    as_.add(kRecord, block.records);
    as_.count(kK, geometry_.span(), geometry_.spec.k, [&] {
      writer_->write();
      next_span(block);
    });
  }

  void next_span(const RowBlock& block) {
    Label in_this_chunk;
    as_.add(kRecord, geometry_.span_bytes());
    as_.lea(rax, ptr[kK + geometry_.span()]);
    as_.test(eax, kChunk - 1);
    as_.jnz(in_this_chunk);
    as_.sub(kRecord, geometry_.record_bytes());
    as_.add(kRecord, block.chunk_stride);
    as_.L(in_this_chunk);
  }

  Assembler& as_;
  const Geometry& geometry_;
  std::unique_ptr<SpanWriter> writer_;
};

}  // namespace

void emit_prepare(Assembler& as, const Geometry& geometry) { PrepareEmitter(as, geometry).emit(); }

}  // namespace blockjit::x86
