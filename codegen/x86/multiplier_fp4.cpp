#include "codegen/x86/multiplier_float.hpp"
#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

/// FP4 weights as f32, with AVX2.
class Fp4Multiplier final : public FloatMultiplier {
 public:
  Fp4Multiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source), decoder_(as, Nibbles::twice) {}

  void begin_decoding() override {
    decoder_.begin(geometry.loop.decodes_first ? kFirstConstant : bytes(strips()).getIdx());
  }

  void multiply_codes() override {
    each_half([&](int index, int half) {
      for (int strip = 0; strip < strips(); ++strip) {
        decoder_.to_bytes(bytes(strip), quad(strip, index), half);
      }
      for (int j = 0; j < PackedLayout::kLaneBytes; ++j) {
        for (int strip = 0; strip < strips(); ++strip) {
          decoder_.to_floats(spare(strip), bytes(strip), j);
        }
        multiply_rows(k_of(index, half, j));
      }
    });
  }

  // Decoding runs before any partial sum is started, so it may use every register.
  void decode() override {
    const Vector decoded_bytes = ymm0;
    const Vector weights = ymm1;
    const Vector scales = ymm2;
    for (int strip = 0; strip < strips(); ++strip) {
      if (geometry.loop.scales_weights)
        as.vmovaps(scales, ptr[kScales + strip * geometry.isa.vector_bytes()]);
      each_half([&](int index, int half) {
        decoder_.to_bytes(decoded_bytes, quad(strip, index), half);
        for (int j = 0; j < PackedLayout::kLaneBytes; ++j) {
          decoder_.to_floats(weights, decoded_bytes, j);
          if (geometry.loop.scales_weights) scale_floats(weights, scales, kNibbleFloatExponent);
          as.vmovaps(decoded(k_of(index, half, j), strip), weights);
        }
      });
    }
  }

 private:
  static constexpr int kFirstConstant = 3;

  template <typename Body>
  void each_half(const Body& body) const {
    for (int index = 0; index < step() / kQuadNibbles; ++index) {
      for (const int half : {0, 1}) body(index, half);
    }
  }

  static int k_of(int index, int half, int j) { return index * kQuadNibbles + 2 * j + half; }

  // A strip's decoded bytes. These registers come after those of the weights and the activation.
  [[nodiscard]] Vector bytes(int strip) const { return spare(strips() + 1 + strip); }

  NibbleDecoder decoder_;
};

/// FP4 weights for one row of activations with AVX2, where decoding is most of the work. It moves
/// a code's bits into an f32, as FP8's `shift` does, in 17 instructions for a quad where the table
/// takes 21.
class Fp4ShiftMultiplier final : public FloatMultiplier {
 public:
  Fp4ShiftMultiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source) {}

  // `vpmaddubsw` by 4 and 0 picks one byte of each 16 bits, extends its sign, and shifts it left
  // by 2.
  void begin_decoding() override {
    as.vmovaps(selector(0), as.splat(0x00040004));
    as.vmovaps(selector(1), as.splat(0x04000400));
    as.vmovaps(mask(), as.splat(0x81C00000));
  }

  void multiply_codes() override {
    for (int index = 0; index < step() / kQuadNibbles; ++index) {
      for (const int half : {0, 1}) {
        for (int j = 0; j < PackedLayout::kLaneBytes; ++j)
          load_activation(activation(j), 0, index * kQuadNibbles + 2 * j + half);
        for (int strip = 0; strip < strips(); ++strip) multiply_half(strip, index, half);
      }
    }
  }

 private:
  void multiply_half(int strip, int index, int half) {
    const Vector codes = spare(0);
    const Vector high = spare(1);
    const Vector low = spare(2);
    const Address stored = ptr[quad(strip, index)];
    if (half == 0) {
      as.vmovups(codes, stored);
      as.vpsllw(codes, codes, 4);
    }
    for (const int j : {0, 1}) {
      as.vpmaddubsw(high, selector(j), half == 0 ? static_cast<const Operand&>(codes) : stored);
      as.vpslld(low, high, 16);
      as.and_bits(high, high, mask());
      as.and_bits(low, low, mask());
      as.vfmadd231ps(sum(0, strip), high, activation(j + 2));
      as.vfmadd231ps(sum(0, strip, sets() - 1), low, activation(j));
    }
  }

  [[nodiscard]] Vector activation(int j) const { return spare(3 + j); }
  [[nodiscard]] Vector selector(int j) const { return spare(7 + j); }
  [[nodiscard]] Vector mask() const { return spare(9); }
};

}  // namespace

std::unique_ptr<Multiplier> make_fp4_multiplier(const StageContext& context,
                                                const WeightSource& source) {
  if (context.geometry.loop.uses_shifts)
    return std::make_unique<Fp4ShiftMultiplier>(context, source);
  return std::make_unique<Fp4Multiplier>(context, source);
}

}  // namespace blockjit::x86
