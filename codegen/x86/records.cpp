#include "codegen/x86/records.hpp"

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kSource = r14;  // The span's elements, contiguous.

}  // namespace

SpanWriter::SpanWriter(Assembler& assembler, const Geometry& sizes)
    : as(assembler),
      geometry(sizes),
      a_(Assembler::argument(offsetof(GemmBlock, a))),
      scales_(as, geometry.spec.a, geometry.spec.k, offsetof(GemmBlock, a_scales)),
      copy_(as.stack(span() * kFloatBytes)) {}

void SpanWriter::begin_row() {
  as.mov(kRowData, rax);
  as.imul(kRowData, a_.row_stride);
  as.add(kRowData, a_.data);
  if (!geometry.spec.a.scaled()) return;
  scales_.row_address();
  as.mov(kRowScales, rax);
}

// A span that is strided, or that ends past K, is first copied into zeros on the stack.
void SpanWriter::find_source() {
  Label copy;
  Label found;
  as.mov(kSource, kK);
  as.imul(kSource, a_.col_stride);
  as.add(kSource, kRowData);
  as.mov(rcx, geometry.spec.k);
  as.sub(rcx, kK);
  as.cmp(rcx, span());
  as.jl(copy);
  as.cmp(a_.col_stride, byte_size(type()));
  as.je(found);

  as.L(copy);
  as.clamp(rcx, span());
  as.zero_stack(copy_, span() * byte_size(type()));
  as.count(rdx, 1, rcx, [&] {
    copy_element(as, copy_ + rdx * byte_size(type()), kSource, type());
    as.add(kSource, a_.col_stride);
  });
  as.lea(kSource, ptr[copy_]);
  as.L(found);
}

void SpanWriter::load(const Ymm& value, int k) {
  const int offset = k * byte_size(type());
  widen(as, value, ptr[kSource + offset], type(), kTemp);
}

void SpanWriter::load_scale(int k) {
  as.lea(rax, ptr[kK + k]);
  scales_.col_offset();
  broadcast(as, kScale, kRowScales + rax, geometry.spec.a.scale_type(), kTemp);
}

void SpanWriter::write_scale() {
  as.vmovss(ptr[kRecord + geometry.row_scale_offset()], Xmm(kScale.getIdx()));
}

}  // namespace blockjit::x86
