#pragma once

#include "codegen/x86/tile_map.hpp"

/// The *row addressing*: where a block's rows lie in the activations and in the output. They are
/// consecutive rows, counted from the start of the pass, unless the activations' go through an
/// index.
namespace blockjit::x86 {

/// Emits rax = the row of the activations that is row `in_block` of a block. Clobbers rcx.
inline void find_activation_row(Assembler& as, const RowBlock& block, const Reg64& in_block) {
  as.mov(rax, in_block);
  as.add(rax, block.first_row);
  as.add(rax, Assembler::field(offsetof(GemmBlock, pass.row_begin)));
  Label in_order;
  as.mov(rcx, Assembler::field(offsetof(GemmBlock, a_rows)));
  as.test(rcx, rcx);
  as.jz(in_order);
  as.mov(eax, ptr[rcx + rax * sizeof(int)]);
  as.L(in_order);
}

/// Keeps the address of one row of the output in a register, from a block's first row down.
class OutputRows {
 public:
  OutputRows(Assembler& as, const Reg64& address) : as_(as), address_(address) {}

  void first(const RowBlock& block) const {
    as_.mov(address_, block.first_row);
    as_.add(address_, Assembler::field(offsetof(GemmBlock, pass.row_begin)));
    as_.imul(address_, out_.row_stride);
    as_.add(address_, out_.data);
  }

  void next() const { as_.add(address_, out_.row_stride); }

 private:
  Assembler& as_;
  Reg64 address_;
  Argument out_ = Assembler::argument(offsetof(GemmBlock, out));
};

}  // namespace blockjit::x86
