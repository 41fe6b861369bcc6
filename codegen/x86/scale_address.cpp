#include "codegen/x86/scale_address.hpp"

#include <bit>

namespace blockjit::x86 {

ScaleAddress::ScaleAddress(Assembler& as, const Format& format, std::int64_t k,
                           std::size_t argument)
    : as_(as), format_(format), grid_(format, 1, k), scales_(Assembler::argument(argument)) {}

void ScaleAddress::row_address() {
  as_.divide_rax(format_.block_rows());
  if (!grid_.swizzled()) {
    as_.imul(rax, scales_.row_stride);
    as_.add(rax, scales_.data);
    return;
  }
  as_.mov(ecx, eax);
  if (format_.layout() == ScaleLayout::swizzled) {
    // (r % 32) * 16 + (r % 128) / 32 * 4
    as_.mov(edx, eax);
    as_.and_(ecx, 31);
    as_.shl(ecx, 4);
    as_.and_(edx, 96);
    as_.shr(edx, 3);
    as_.add(ecx, edx);
  } else {
    // (r % 8) * 4
    as_.and_(ecx, 7);
    as_.shl(ecx, 2);
  }
  as_.and_(rax, -static_cast<int>(grid_.tile_rows));
  as_.imul(rax, rax, static_cast<int>(grid_.padded_cols()));
  as_.add(rcx, rax);
  as_.mov(rax, scales_.data);
  as_.lea(rax, ptr[rax + rcx * byte_size(format_.scale_type())]);
}

void ScaleAddress::col_offset() {
  as_.divide_rax(format_.block_cols());
  if (!grid_.swizzled()) {
    as_.imul(rax, scales_.col_stride);
    return;
  }
  // (c / 4) * 4 * tile_rows + c % 4
  as_.mov(ecx, eax);
  as_.and_(ecx, 3);
  as_.and_(rax, -4);
  as_.imul(rax, rax, static_cast<int>(grid_.tile_rows));
  as_.add(rax, rcx);
  as_.imul(rax, rax, byte_size(format_.scale_type()));
}

}  // namespace blockjit::x86
