#include "codegen/x86/prepare.hpp"

#include "codegen/x86/activations.hpp"
#include "codegen/x86/row_addressing.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kRow = r8;  // Within its block.
constexpr Reg64 kRowEnd = r9;

std::unique_ptr<ActivationWriter> make_writer(Assembler& as, const Geometry& geometry) {
  if (geometry.loop.uses_int8) return make_integer_writer(as, geometry);
  return geometry.loop.uses_bf16 ? make_bf16_writer(as, geometry) : make_float_writer(as, geometry);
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
  // The micro-kernel always multiplies a whole register tile. So the task that has a block's last
  // row fills the rest of that tile with zeros.
  void pad(const RowBlock& block) {
    Label done;
    as_.cmp(kRow, block.rows);
    as_.jl(done);
    as_.imul(kRow, kRow, geometry_.prepared.row_bytes);
    as_.cmp(kRow, block.chunk_stride);
    as_.jge(done);
    as_.zero(ymm0);
    as_.mov(kPrepared, block.activations);
    as_.count(kK, 1, geometry_.prepared.chunks, [&] {
      as_.mov(rcx, kRow);
      as_.loop(rcx, kYmmBytes, block.chunk_stride,
               [&] { as_.vmovups(ptr[kPrepared + rcx], ymm0); });
      as_.add(kPrepared, block.chunk_stride);
    });
    as_.L(done);
  }

  void row(const RowBlock& block) {
    find_activation_row(as_, block, kRow);
    writer_->begin_row();

    as_.imul(kPrepared, kRow, geometry_.prepared.row_bytes);
    as_.add(kPrepared, block.activations);
    as_.count(kK, geometry_.loop.k_block, geometry_.spec.k, [&] {
      writer_->write();
      next_k_block(block);
    });
  }

  void next_k_block(const RowBlock& block) {
    Label in_this_chunk;
    as_.add(kPrepared, geometry_.prepared.k_block_bytes);
    as_.lea(rax, ptr[kK + geometry_.loop.k_block]);
    as_.test(eax, kChunk - 1);
    as_.jnz(in_this_chunk);
    as_.sub(kPrepared, geometry_.prepared.row_bytes);
    as_.add(kPrepared, block.chunk_stride);
    as_.L(in_this_chunk);
  }

  Assembler& as_;
  const Geometry& geometry_;
  std::unique_ptr<ActivationWriter> writer_;
};

}  // namespace

void emit_prepare(Assembler& as, const Geometry& geometry) { PrepareEmitter(as, geometry).emit(); }

}  // namespace blockjit::x86
