#pragma once

#include "codegen/x86/assembler.hpp"

namespace blockjit::x86 {

/// Finds the scale of a matrix element. In every layout its address is the sum of a part that
/// depends on the row and a part that depends on the column. Both methods clobber rcx and rdx.
class ScaleAddress {
 public:
  /// `argument` is the offset of the scales in the argument block.
  ScaleAddress(Assembler& as, const Format& format, std::int64_t k, std::size_t argument);

  /// Turns the matrix row in rax into the address of that row's first scale.
  void row_address();

  /// Turns the matrix column in rax into the bytes from a row's first scale to that column's.
  void col_offset();

 private:
  Assembler& as_;
  Format format_;
  ScaleGrid grid_;
  Argument scales_;
};

}  // namespace blockjit::x86
