#include "codegen/x86/multiplier.hpp"
#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

/// FP4 times FP4. Twice an E2M1 value is a whole number up to 12, so a span's sum is exact in 16
/// bits. `vpmaddubsw` needs one side unsigned, so the weights carry an offset, which the record's
/// correction takes out again. A step is a whole span.
///
/// A vector is one half of a quad: 4 weights of each column, which leave two 16-bit sums in its
/// lane.
class IntegerMultiplier final : public Multiplier {
 public:
  IntegerMultiplier(const StageContext& context, const WeightSource& source)
      : Multiplier(context, source, context.geometry.span(), 1),
        decoder_(as, Nibbles::twice_with_offset) {}

  void begin_decoding() override {
    decoder_.begin(geometry.decodes_first() ? 1 : spare(strips() + 2).getIdx());
  }

  void multiply_codes() override {
    for (int vector = 0; vector < vectors(); ++vector) {
      for (int strip = 0; strip < strips(); ++strip) decode_to(spare(strip), vector, strip);
      multiply_rows(vector);
    }
  }

  void decode() override {
    for (int vector = 0; vector < vectors(); ++vector) {
      for (int strip = 0; strip < strips(); ++strip) {
        decode_to(ymm0, vector, strip);
        as.vmovdqa(decoded(vector, strip), ymm0);
      }
    }
  }

  void multiply_decoded() override {
    for (int vector = 0; vector < vectors(); ++vector) {
      for (int strip = 0; strip < strips(); ++strip) {
        as.vmovdqa(spare(strip), decoded(vector, strip));
      }
      multiply_rows(vector);
    }
  }

  // The first products are written straight to the sums.
  void begin_span() override {}

  void end_span() override {
    const Ymm correction = spare(0);
    const Ymm ones = spare(1);
    const Ymm row_scale = spare(2);
    const bool scales = geometry.scales_integer_rows();
    as.vmovdqa(ones, as.splat(0x00010001));
    for (int row = 0; row < rows(); ++row) {
      as.vpbroadcastd(correction, activations(row, geometry.correction_offset()));
      if (scales) as.vbroadcastss(row_scale, activations(row, geometry.row_scale_offset()));
      for (int strip = 0; strip < strips(); ++strip) {
        const Ymm sums = sum(row, strip);
        as.vpmaddwd(sums, sums, ones);
        if (!scales) as.vpaddd(sums, sums, correction);
        as.vcvtdq2ps(sums, sums);
        if (scales) as.vfmadd213ps(sums, row_scale, correction);
      }
    }
  }

 private:
  [[nodiscard]] int vectors() const { return step() / PackedLayout::kLaneBytes; }

  void decode_to(const Ymm& weights, int vector, int strip) {
    decoder_.to_bytes(weights, quad(strip, vector / 2), vector % 2);
  }

  void multiply_rows(int vector) {
    const Ymm activation = spare(strips());
    const Ymm products = spare(strips() + 1);
    for (int row = 0; row < rows(); ++row) {
      as.vpbroadcastd(activation, activations(row, vector * PackedLayout::kLaneBytes));
      for (int strip = 0; strip < strips(); ++strip) {
        as.vpmaddubsw(vector == 0 ? sum(row, strip) : products, spare(strip), activation);
        if (vector != 0) as.vpaddw(sum(row, strip), sum(row, strip), products);
      }
    }
  }

  NibbleDecoder decoder_;
};

}  // namespace

std::unique_ptr<Multiplier> make_integer_multiplier(const StageContext& context,
                                                    const WeightSource& source) {
  return std::make_unique<IntegerMultiplier>(context, source);
}

}  // namespace blockjit::x86
