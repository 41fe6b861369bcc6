#include "codegen/x86/activations.hpp"
#include "codegen/x86/elements.hpp"
#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

constexpr Ymm kValues = ymm0;
constexpr Ymm kOther = ymm1;
constexpr Xmm kCorrection = xmm2;

/// Writes bytes: int8 as it is, and FP4 as twice its value. Of every 8, the even ones come first
/// and then the odd ones, which is the order in which the weights are decoded.
class IntegerWriter final : public ActivationWriter {
 public:
  using ActivationWriter::ActivationWriter;

  void write() override {
    is_fp4(type()) ? load_fp4() : load_int8();
    as.vmovdqu(ptr[kPrepared], in_use(kValues));
    find_correction();

    // The scale makes up for each operand that is doubled.
    const int widened = geometry.spec.a.scale_type() == e4m3 ? kWidenedE4m3Exponent : 0;
    load_scale();
    as.vmulps(kScale, kScale, as.splat(power_of_two((is_fp4(type()) ? -2 : -1) - widened)));
    write_scale();
    if (geometry.loop.scales_integer_sums) {
      as.vcvtdq2ps(kCorrection, kCorrection);
      as.vmulss(kCorrection, kCorrection, Xmm(kScale.getIdx()));
    }
    as.vmovd(ptr[kPrepared + geometry.prepared.correction_offset], kCorrection);
  }

 private:
  // A short K block fills half of a register, and leaves the upper half zero.
  [[nodiscard]] Xmm in_use(const Ymm& whole) const {
    return k_block() == kYmmBytes ? Xmm(whole) : Xmm(whole.getIdx());
  }

  void load_int8() {
    constexpr Lanes kEvenBytesFirst{0x06040200, 0x07050301, 0x0E0C0A08, 0x0F0D0B09,
                                    0x06040200, 0x07050301, 0x0E0C0A08, 0x0F0D0B09};
    find_source();
    as.vmovdqu(in_use(kValues), ptr[source()]);
    as.vpshufb(kValues, kValues, as.constant(kEvenBytesFirst));
  }

  void load_fp4() {
    as.mov(rax, kK);
    as.shr(rax, 1);
    as.vmovq(Xmm(kValues.getIdx()), ptr[kRowData + rax]);
    if (k_block() == kYmmBytes) {
      as.vpbroadcastq(kOther, ptr[kRowData + rax + kPointerBytes]);
      as.vpblendd(kValues, kValues, kOther, 0xF0);
    }
    as.vpsrlw(kOther, kValues, 4);
    as.vpunpckldq(kValues, kValues, kOther);
    as.vpand(kValues, kValues, as.splat(0x0F0F0F0F));
    as.vmovdqa(kOther, nibble_table(as, Nibbles::twice));
    as.vpshufb(kValues, kOther, kValues);
  }

  // Minus the weights' offset, times the sum of these activations. It has the form of the sums that
  // it corrects: 32 bits, or two sums of 16 bits that may wrap around.
  void find_correction() {
    const bool is_wide = geometry.loop.uses_vnni || geometry.loop.scales_integer_sums;
    const Xmm part(kValues.getIdx());
    const auto add_part = [&] {
      is_wide ? as.vpaddd(kCorrection, kCorrection, part)
              : as.vpaddw(kCorrection, kCorrection, part);
    };
    as.vmovdqa(kOther, as.splat(0x01010101 * kNibbleOffset));
    as.vpmaddubsw(kValues, kOther, kValues);
    const Address minus_ones = as.splat(0xFFFFFFFF);
    is_wide ? as.vpmaddwd(kValues, kValues, minus_ones) : as.vpsignw(kValues, kValues, minus_ones);
    as.vextracti128(kCorrection, kValues, 1);
    for (const int order : {0x4E, 0xB1}) {
      add_part();
      as.vpshufd(part, kCorrection, order);
    }
    add_part();
  }
};

}  // namespace

std::unique_ptr<ActivationWriter> make_integer_writer(Assembler& as, const Geometry& geometry) {
  return std::make_unique<IntegerWriter>(as, geometry);
}

}  // namespace blockjit::x86
