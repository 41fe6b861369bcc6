#include "codegen/x86/decoder.hpp"
#include "codegen/x86/multiplier_float.hpp"

namespace blockjit::x86 {
namespace {

class Fp8Multiplier final : public FloatMultiplier {
 public:
  Fp8Multiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source), decoder_(make_decoder(as, geometry)) {}

  void begin_decoding() override {
    const int working = decodes_two() ? 3 + 2 * rows() : std::max(3, strips() + 1);
    const bool has_spare = spare(0).getIdx() + working < as.registers();
    decoder_->begin(has_spare ? std::optional(spare(working)) : std::nullopt);
  }

  void multiply_codes() override {
    for (int index = 0; index < vectors() / kQuadVectors; ++index) {
      if (decodes_two()) {
        for (const int j : {0, 1}) multiply_two(index, j);
      } else {
        for (int j = 0; j < kQuadVectors; ++j) multiply_singles(index, j);
      }
    }
  }

 private:
  static constexpr int kQuadVectors = PackedLayout::kLaneBytes;

  // Decoding two vectors at once is cheaper, but it needs the activations for both in registers.
  // With more rows, those no longer fit beside the partial sums.
  [[nodiscard]] bool decodes_two() const { return rows() <= 2; }

  // Loads the activations for vectors j and j + 2 of a quad once, and multiplies each strip by
  // them.
  void multiply_two(int index, int j) {
    const std::array weights{spare(0), spare(1)};
    const Vector selector = spare(2);
    const auto activation = [&](int row, int half) { return spare(3 + 2 * row + half); };
    as.vmovaps(selector, decoder_->selector(j));
    for (int row = 0; row < rows(); ++row) {
      for (const int half : {0, 1}) {
        load_activation(activation(row, half), row, index * kQuadVectors + j + 2 * half);
      }
    }
    for (int strip = 0; strip < strips(); ++strip) {
      decoder_->two(weights[0], weights[1], quad(strip, index), selector);
      for (const int half : {1, 0}) {
        for (int row = 0; row < rows(); ++row) {
          as.vfmadd231ps(sum(row, strip, half % sets()), weights[half], activation(row, half));
        }
      }
    }
  }

  void multiply_singles(int index, int j) {
    const int k = index * kQuadVectors + j;
    for (int strip = 0; strip < strips(); ++strip) {
      decoder_->single(spare(strip), quad(strip, index), j, strip);
      if (geometry.loop.keeps_decoded) as.vmovaps(decoded(k, strip), spare(strip));
    }
    multiply_rows(k);
  }

  std::unique_ptr<Decoder> decoder_;
};

}  // namespace

std::unique_ptr<Multiplier> make_fp8_multiplier(const StageContext& context,
                                                const WeightSource& source) {
  return std::make_unique<Fp8Multiplier>(context, source);
}

}  // namespace blockjit::x86
