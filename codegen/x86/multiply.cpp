#include "codegen/x86/multiply.hpp"

#include "codegen/x86/epilogue.hpp"
#include "codegen/x86/row_block.hpp"
#include "codegen/x86/tile.hpp"
#include "codegen/x86/weight_scales.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {
namespace {

std::unique_ptr<WeightSource> make_source(const StageContext& context) {
  if (context.geometry.placement == Placement::packed) return make_packed_source(context);
  if (context.geometry.lanes_along_k()) return make_row_source(context);
  return make_transposing_source(context);
}

class MultiplyEmitter : StageContext {
 public:
  explicit MultiplyEmitter(const StageContext& context)
      : StageContext(context),
        source_(make_source(context)),
        scales_(context),
        tiles_(context, *source_),
        records_(as.variable()) {}

  void emit() {
    // Neighbouring tasks share their rows, so a thread's activations stay in its cache.
    const Address cols_end = as.variable();
    as.mov(rax, rsi);
    as.xor_(edx, edx);
    as.mov(rcx, geometry.tasks_across());
    as.div(rcx);
    as.imul(rdx, rdx, geometry.task_cols());
    as.mov(frame.first_col, rdx);
    as.add(rdx, geometry.task_cols());
    as.clamp(rdx, geometry.spec.n);
    as.mov(cols_end, rdx);

    const RowBlock rows(as, geometry);
    tiles_.begin_task();
    as.loop(frame.first_col, geometry.block_cols(), cols_end, [&] { block(rows); });
    tiles_.end_task();
  }

 private:
  void block(const RowBlock& rows) {
    as.mov(rax, geometry.spec.n);
    as.sub(rax, frame.first_col);
    as.clamp(rax, geometry.block_cols());
    as.mov(frame.cols, rax);
    as.mov(frame.panel_col, 0);
    as.mov(rax, rows.records);
    as.mov(records_, rax);
    as.zero_stack(frame.totals, geometry.tiling.block_rows * geometry.row_total_bytes());
    source_->begin_block();
    scales_.begin_block();

    as.count(frame.start, geometry.code_bytes(kChunk), geometry.row_bytes(), [&] { chunk(rows); });

    source_->end_block();
    emit_epilogue(*this, rows);
  }

  void chunk(const RowBlock& rows) {
    const int bytes = geometry.code_bytes(kChunk);
    as.mov(rax, frame.start);
    as.add(rax, bytes);
    if (geometry.last_byte() % bytes != 0) as.clamp(rax, geometry.last_byte());
    as.mov(frame.end, rax);
    scales_.begin_chunk();
    const auto panel = [&] { tiles_.emit(records_, rows.chunk_stride); };
    if (geometry.panels() == 1) {
      panel();
    } else {
      as.count(frame.panel_col, geometry.panel_cols(), frame.cols, panel);
    }
    as.mov(rax, rows.chunk_stride);
    as.add(records_, rax);
  }

  std::unique_ptr<WeightSource> source_;
  WeightScales scales_;
  TileEmitter tiles_;
  Address records_;
};

}  // namespace

void emit_multiply(Assembler& as, const Geometry& geometry) {
  const BlockFrame frame(as, geometry);
  MultiplyEmitter({as, geometry, frame}).emit();
}

}  // namespace blockjit::x86
