#include "codegen/x86/main_loop.hpp"

namespace blockjit::x86 {
namespace {

std::unique_ptr<WeightSource> make_source(const StageContext& context) {
  if (context.geometry.placement == RouteName::packed) return make_packed_source(context);
  if (context.geometry.loop.lanes_along_k) return make_row_source(context);
  return make_transposing_source(context);
}

}  // namespace

MainLoop::MainLoop(const StageContext& context)
    : StageContext(context),
      source_(make_source(context)),
      scales_(context),
      micro_kernel_(context, *source_),
      activations_(as.variable()) {}

void MainLoop::emit_block(const RowBlock& rows) {
  as.mov(frame.panel_col, 0);
  as.mov(rax, rows.activations);
  as.mov(activations_, rax);
  as.zero_stack(frame.accumulators, geometry.tiling.block_rows * geometry.accumulators.row_bytes);
  source_->begin_block();
  scales_.begin_block();
  as.count(frame.start, geometry.weight_row.bytes_for(kChunk), geometry.weight_row.bytes,
           [&] { chunk(rows); });
  source_->end_block();
}

void MainLoop::chunk(const RowBlock& rows) {
  const int bytes = geometry.weight_row.bytes_for(kChunk);
  as.mov(rax, frame.start);
  as.add(rax, bytes);
  if (geometry.weight_row.end % bytes != 0) as.clamp(rax, geometry.weight_row.end);
  as.mov(frame.end, rax);
  scales_.begin_chunk();
  const auto panel = [&] { micro_kernel_.emit(activations_, rows.chunk_stride); };
  if (geometry.map.panels == 1) {
    panel();
  } else {
    as.count(frame.panel_col, geometry.map.panel_cols, frame.cols, panel);
  }
  as.mov(rax, rows.chunk_stride);
  as.add(activations_, rax);
}

}  // namespace blockjit::x86
