#include "codegen/x86/elements.hpp"
#include "codegen/x86/nibble_decoder.hpp"
#include "codegen/x86/records.hpp"

namespace blockjit::x86 {
namespace {

class IntegerWriter final : public SpanWriter {
 public:
  using SpanWriter::SpanWriter;

  // Each 8 codes become twice their values: the even ones and then the odd, as the weights do.
  void write() override {
    const Ymm values = ymm0;
    const Ymm odd = ymm1;
    const Xmm total = xmm2;
    as.mov(rax, kK);
    as.shr(rax, 1);
    // Each half of the register gets 16 codes. A short span leaves the upper one zero.
    as.vmovq(xmm0, ptr[kRowData + rax]);
    if (span() == kYmmBytes) {
      as.vpbroadcastq(odd, ptr[kRowData + rax + kPointerBytes]);
      as.vpblendd(values, values, odd, 0xF0);
    }
    as.vpsrlw(odd, values, 4);
    as.vpunpckldq(values, values, odd);
    as.vpand(values, values, as.splat(0x0F0F0F0F));
    as.vmovdqa(odd, nibble_table(as, Nibbles::twice));
    as.vpshufb(values, odd, values);
    as.vmovdqu(ptr[kRecord], span() == kYmmBytes ? values : xmm0);

    as.vmovdqa(odd, as.splat(0x01010101 * kNibbleOffset));
    as.vpmaddubsw(values, odd, values);
    as.vpmaddwd(values, values, as.splat(0xFFFFFFFF));
    as.vextracti128(total, values, 1);
    for (const int order : {0x4E, 0xB1}) {
      as.vpaddd(total, total, xmm0);
      as.vpshufd(xmm0, total, order);
    }
    as.vpaddd(total, total, xmm0);

    // Both operands are doubled.
    const int widened = geometry.spec.a.scale_type() == e4m3 ? kWidenedE4m3Exponent : 0;
    load_scale();
    as.vmulps(kScale, kScale, as.splat(power_of_two(-2 - widened)));
    write_scale();
    if (geometry.scales_integer_rows()) {
      as.vcvtdq2ps(total, total);
      as.vmulss(total, total, Xmm(kScale.getIdx()));
    }
    as.vmovd(ptr[kRecord + geometry.correction_offset()], total);
  }
};

}  // namespace

std::unique_ptr<SpanWriter> make_integer_writer(Assembler& as, const Geometry& geometry) {
  return std::make_unique<IntegerWriter>(as, geometry);
}

}  // namespace blockjit::x86
