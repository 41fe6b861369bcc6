#include "codegen/x86/activations.hpp"

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {
namespace {

constexpr Reg64 kSource = r14;  // The K block's elements, contiguous.

}  // namespace

ActivationWriter::ActivationWriter(Assembler& assembler, const Geometry& sizes)
    : as(assembler),
      geometry(sizes),
      a_(Assembler::argument(offsetof(GemmBlock, a))),
      scales_(as, geometry.spec.a, geometry.spec.k, offsetof(GemmBlock, a_scales)),
      copy_(as.stack(k_block() * kFloatBytes)) {}

void ActivationWriter::begin_row() {
  as.mov(kRowData, rax);
  as.imul(kRowData, a_.row_stride);
  as.add(kRowData, a_.data);
  if (!geometry.spec.a.scaled()) return;
  scales_.row_address();
  as.mov(kRowScales, rax);
}

// A K block that is strided, or that ends past K, is first copied into zeros on the stack.
void ActivationWriter::find_source() {
  Label copy;
  Label found;
  as.mov(kSource, kK);
  as.imul(kSource, a_.col_stride);
  as.add(kSource, kRowData);
  as.mov(rcx, geometry.spec.k);
  as.sub(rcx, kK);
  as.cmp(rcx, k_block());
  as.jl(copy);
  as.cmp(a_.col_stride, byte_size(type()));
  as.je(found);

  as.L(copy);
  as.clamp(rcx, k_block());
  as.zero_stack(copy_, k_block() * byte_size(type()));
  as.count(rdx, 1, rcx, [&] {
    copy_element(as, copy_ + rdx * byte_size(type()), kSource, type());
    as.add(kSource, a_.col_stride);
  });
  as.lea(kSource, ptr[copy_]);
  as.L(found);
}

RegExp ActivationWriter::source() { return kSource; }

void ActivationWriter::load(const Ymm& value, int k) {
  const int offset = k * byte_size(type());
  widen(as, value, ptr[kSource + offset], type(), kTemp);
}

void ActivationWriter::load_scale(int k) {
  as.lea(rax, ptr[kK + k]);
  scales_.col_offset();
  broadcast(as, kScale, kRowScales + rax, geometry.spec.a.scale_type(), kTemp);
}

void ActivationWriter::write_scale() {
  as.vmovss(ptr[kPrepared + geometry.prepared.scale_offset], Xmm(kScale.getIdx()));
}

}  // namespace blockjit::x86
