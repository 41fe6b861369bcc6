#pragma once

#include "codegen/x86/assembler.hpp"
#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

/// One block of rows of a pass, as variables of a stage. Both stages find the records through it.
struct RowBlock {
  Address first_row;     ///< Counted from the start of the pass.
  Address rows;          ///< The rows that exist.
  Address chunk_stride;  ///< The bytes of one chunk's records, for whole register tiles.
  Address records;       ///< The block's first record.

  /// Emits the code that fills the variables for the block whose number is in rax.
  /// Clobbers rcx and rdx.
  RowBlock(Assembler& as, const Geometry& geometry);
};

}  // namespace blockjit::x86
