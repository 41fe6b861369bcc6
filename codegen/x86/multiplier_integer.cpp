#include "codegen/x86/multiplier.hpp"
#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

/// FP4 weights times FP4 or int8 activations. Twice an E2M1 value is a whole number up to 12.
/// `vpmaddubsw` needs one side unsigned, so 12 is added to every weight. The prepare stage works
/// out what that adds to each sum, and stores its negative as the *correction*. A step is a whole K
/// block.
///
/// A decoded vector is one half of a quad: 4 weights of each column, as the bytes of that column's
/// lane. Multiplying leaves one 32-bit sum in the lane with VNNI, and otherwise two of 16 bits.
/// With int8, the offset can take those out of range: 16 x 24 x 128 does not fit. But they start
/// from the correction and wrap around, so only the true sum must fit, and 16 x 12 x 128 does.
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

  void begin_k_block() override {
    for (int row = 0; row < rows(); ++row) {
      for (int strip = 0; strip < strips(); ++strip) {
        if (!corrects_last()) {
          as.vpbroadcastd(sum(row, strip), activations(row, geometry.prepared.correction_offset));
        } else if (geometry.loop.uses_vnni) {
          as.zero(sum(row, strip));
        }
      }
    }
  }

  void end_k_block() override {
    const Vector correction = spare(0);
    const Vector ones = spare(1);
    const Vector row_scale = spare(2);
    if (!geometry.loop.uses_vnni) as.vmovaps(ones, as.splat(0x00010001));
    for (int row = 0; row < rows(); ++row) {
      if (corrects_last()) {
        as.vpbroadcastd(correction, activations(row, geometry.prepared.correction_offset));
        as.vbroadcastss(row_scale, activations(row, geometry.prepared.scale_offset));
      }
      for (int strip = 0; strip < strips(); ++strip) {
        const Vector sums = sum(row, strip);
        if (!geometry.loop.uses_vnni) as.vpmaddwd(sums, sums, ones);
        as.vcvtdq2ps(sums, sums);
        if (corrects_last()) as.vfmadd213ps(sums, row_scale, correction);
      }
    }
  }

 private:
  /// Then the first products can be written straight to the sums, which saves an add.
  [[nodiscard]] bool corrects_last() const { return geometry.loop.scales_integer_sums; }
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
        if (geometry.loop.uses_vnni) {
          as.vpdpbusd(sum(row, strip), spare(strip), activation,
                      geometry.isa.has_avx512 ? Xbyak::EvexEncoding : Xbyak::VexEncoding);
        } else if (vector == 0 && corrects_last()) {
          as.vpmaddubsw(sum(row, strip), spare(strip), activation);
        } else {
          as.vpmaddubsw(products, spare(strip), activation);
          as.vpaddw(sum(row, strip), sum(row, strip), products);
        }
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
