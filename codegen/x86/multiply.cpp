#include "codegen/x86/multiply.hpp"

#include "codegen/x86/epilogue.hpp"
#include "codegen/x86/main_loop.hpp"

namespace blockjit::x86 {

void emit_multiply(Assembler& as, const Geometry& geometry) {
  const BlockFrame frame(as, geometry);
  const StageContext context{as, geometry, frame};
  MainLoop main_loop(context);

  const TaskTile tile = TaskTile::find(context);
  main_loop.begin_task();
  tile.each_block(context, [&] {
    main_loop.emit_block(tile.rows);
    emit_epilogue(context, tile.rows);
  });
  main_loop.end_task();
}

}  // namespace blockjit::x86
