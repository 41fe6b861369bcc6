#include "codegen/x86/multiplier.hpp"
#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

/// FP4 times FP4. Twice an E2M1 value is a whole number up to 12, so a K block's sum is exact in 16
/// bits. `vpmaddubsw` needs one side unsigned, so 12 is added to every weight. The prepare stage
/// works out what that adds to each sum, and stores its negative as the *correction*. A step is a
/// whole K block.
///
/// A decoded vector is one half of a quad: 4 weights of each column, as the bytes of that column's
/// lane. Multiplying leaves two 16-bit sums in the lane, or with VNNI one of 32 bits.
class IntegerMultiplier final : public Multiplier {
 public:
  IntegerMultiplier(const StageContext& context, const WeightSource& source)
      : Multiplier(context, source, context.geometry.loop.k_block),
        decoder_(as, Nibbles::twice_with_offset) {}

  void begin_decoding() override {
    decoder_.begin(geometry.loop.decodes_first ? 1 : spare(strips() + 2).getIdx());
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
        decode_to(as.vector(0), vector, strip);
        as.vmovaps(decoded(vector, strip), as.vector(0));
      }
    }
  }

  void multiply_decoded() override {
    for (int vector = 0; vector < vectors(); ++vector) {
      for (int strip = 0; strip < strips(); ++strip) {
        as.vmovaps(spare(strip), decoded(vector, strip));
      }
      multiply_rows(vector);
    }
  }

  // Without VNNI, the first products are written straight to the sums.
  void begin_k_block() override {
    for (int index = 0; has_vnni() && index < geometry.loop.sum_registers; ++index)
      as.zero(as.vector(index));
  }

  void end_k_block() override {
    const Vector correction = spare(0);
    const Vector ones = spare(1);
    const Vector row_scale = spare(2);
    const bool scales = geometry.loop.scales_integer_sums;
    if (!has_vnni()) as.vmovaps(ones, as.splat(0x00010001));
    for (int row = 0; row < rows(); ++row) {
      as.vpbroadcastd(correction, activations(row, geometry.prepared.correction_offset));
      if (scales) as.vbroadcastss(row_scale, activations(row, geometry.prepared.scale_offset));
      for (int strip = 0; strip < strips(); ++strip) {
        const Vector sums = sum(row, strip);
        if (!has_vnni()) as.vpmaddwd(sums, sums, ones);
        if (!scales) as.vpaddd(sums, sums, correction);
        as.vcvtdq2ps(sums, sums);
        if (scales) as.vfmadd213ps(sums, row_scale, correction);
      }
    }
  }

 private:
  [[nodiscard]] bool has_vnni() const { return geometry.isa.has_vnni; }
  [[nodiscard]] int vectors() const { return step() / PackedLayout::kLaneBytes; }

  void decode_to(const Vector& weights, int vector, int strip) {
    decoder_.to_bytes(weights, quad(strip, vector / 2), vector % 2);
  }

  void multiply_rows(int vector) {
    const Vector activation = spare(strips());
    const Vector products = spare(strips() + 1);
    for (int row = 0; row < rows(); ++row) {
      as.vpbroadcastd(activation, activations(row, vector * PackedLayout::kLaneBytes));
      for (int strip = 0; strip < strips(); ++strip) {
        if (has_vnni()) {
          as.vpdpbusd(sum(row, strip), spare(strip), activation);
          continue;
        }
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
