#include "codegen/x86/activations.hpp"
#include "codegen/x86/elements.hpp"
#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

class IntegerWriter final : public ActivationWriter {
 public:
  using ActivationWriter::ActivationWriter;

  // Each code becomes a byte of twice its value. Of every 8, the even ones come first and then the
  // odd ones, which is the order in which the weights are decoded.
  void write() override {
    const Ymm values = ymm0;
    const Ymm odd = ymm1;
    const Xmm correction = xmm2;
    as.mov(rax, kK);
    as.shr(rax, 1);
    // Each half of the register gets 16 codes. A short K block leaves the upper one zero.
    as.vmovq(xmm0, ptr[kRowData + rax]);
    if (k_block() == kYmmBytes) {
      as.vpbroadcastq(odd, ptr[kRowData + rax + kPointerBytes]);
      as.vpblendd(values, values, odd, 0xF0);
    }
    as.vpsrlw(odd, values, 4);
    as.vpunpckldq(values, values, odd);
    as.vpand(values, values, as.splat(0x0F0F0F0F));
    as.vmovdqa(odd, nibble_table(as, Nibbles::twice));
    as.vpshufb(values, odd, values);
    as.vmovdqu(ptr[kPrepared], k_block() == kYmmBytes ? values : xmm0);

    // The correction: minus the weights' offset, times the sum of these activations.
    as.vmovdqa(odd, as.splat(0x01010101 * kNibbleOffset));
    as.vpmaddubsw(values, odd, values);
    as.vpmaddwd(values, values, as.splat(0xFFFFFFFF));
    as.vextracti128(correction, values, 1);
    for (const int order : {0x4E, 0xB1}) {
      as.vpaddd(correction, correction, xmm0);
      as.vpshufd(xmm0, correction, order);
    }
    as.vpaddd(correction, correction, xmm0);

    // Both operands are doubled, so the scale is quartered.
    const int widened = geometry.spec.a.scale_type() == e4m3 ? kWidenedE4m3Exponent : 0;
    load_scale();
    as.vmulps(kScale, kScale, as.splat(power_of_two(-2 - widened)));
    write_scale();
    if (geometry.loop.scales_integer_sums) {
      as.vcvtdq2ps(correction, correction);
      as.vmulss(correction, correction, Xmm(kScale.getIdx()));
    }
    as.vmovd(ptr[kPrepared + geometry.prepared.correction_offset], correction);
  }
};

}  // namespace

std::unique_ptr<ActivationWriter> make_integer_writer(Assembler& as, const Geometry& geometry) {
  return std::make_unique<IntegerWriter>(as, geometry);
}

}  // namespace blockjit::x86
