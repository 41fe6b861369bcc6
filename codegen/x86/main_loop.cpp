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

void MainLoop::begin_block(const RowBlock& rows) {
  as.mov(frame.panel_col, 0);
  as.mov(rax, frame.task_start);
  as.mov(frame.start, rax);
  as.divide_rax(geometry.weight_row.bytes_for(kChunk));
  as.imul(rax, rows.chunk_stride);
  as.add(rax, rows.activations);
  as.mov(activations_, rax);
  source_->begin_block();
  scales_.begin_block();
}

void MainLoop::emit_segment(const RowBlock& rows) {
  const Address end = as.variable();
  as.mov(rax, frame.start);
  as.add(rax, geometry.segment_bytes());
  as.clamp(rax, geometry.weight_row.bytes);
  as.mov(end, rax);
  as.zero_stack(frame.accumulators, geometry.tiling.block_rows * geometry.accumulators.row_bytes);
  as.loop(frame.start, geometry.weight_row.bytes_for(kChunk), end, [&] { chunk(rows); });
  for (int row = 0; geometry.loop.lanes_along_k && row < geometry.tiling.rows; ++row) {
    const int offset = row * geometry.accumulators.row_bytes;
    add_lanes(frame.accumulators + offset);
  }
}

// With lanes along K, each of 8 columns has a whole vector as its accumulator. This adds up each
// one's lanes, and leaves a single vector with one lane for each column.
void MainLoop::add_lanes(const RegExp& accumulators) {
  for (int pair = 0; pair < 4; ++pair) {
    const std::array columns{Ymm(pair), ymm4};
    for (const int i : {0, 1}) {
      const int offset = (2 * pair + i) * geometry.isa.vector_bytes();
      as.vmovaps(columns[i], ptr[accumulators + offset]);
      if (geometry.isa.has_avx512)
        as.vaddps(columns[i], columns[i], ptr[accumulators + offset + kYmmBytes]);
    }
    as.vhaddps(columns[0], columns[0], columns[1]);
  }
  as.vhaddps(ymm0, ymm0, ymm1);
  as.vhaddps(ymm2, ymm2, ymm3);
  as.vperm2f128(ymm1, ymm0, ymm2, 0x20);
  as.vperm2f128(ymm3, ymm0, ymm2, 0x31);
  as.vaddps(ymm0, ymm1, ymm3);
  as.vmovaps(ptr[accumulators], ymm0);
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
