#include "codegen/x86/multiply.hpp"

#include "codegen/x86/epilogue.hpp"
#include "codegen/x86/main_loop.hpp"
#include "codegen/x86/segment_sums.hpp"

namespace blockjit::x86 {

void emit_multiply(Assembler& as, const Geometry& geometry) {
  const BlockFrame frame(as, geometry);
  const StageContext context{as, geometry, frame};
  MainLoop main_loop(context);

  const TaskTile tile = TaskTile::find(context);
  SegmentSums sums(context, tile.rows);
  main_loop.begin_task();
  tile.each_block(context, [&] {
    Label done;
    main_loop.begin_block(tile.rows);
    sums.add_own([&] { main_loop.emit_segment(tile.rows); });
    main_loop.end_block();
    if (geometry.tiling.splits_k) sums.add_shared(done);
    emit_epilogue(context, tile.rows);
    as.L(done);
  });
  main_loop.end_task();
}

}  // namespace blockjit::x86
