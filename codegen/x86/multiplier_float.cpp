#include "codegen/x86/decoder.hpp"
#include "codegen/x86/multiplier.hpp"
#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

/// A span up to this long is one step, with no loop of its own.
constexpr int kLongestUnrolledSpan = 32;

/// What multiplying in f32 is, whatever the weights were.
class FloatMultiplier : public Multiplier {
 public:
  void begin_span() override {
    for (int index = 0; index < spare(0).getIdx(); ++index) as.zero(Ymm(index));
  }

  void end_span() override {
    for (int row = 0; row < rows() && sets() == 2; ++row) {
      for (int strip = 0; strip < strips(); ++strip) {
        as.vaddps(sum(row, strip), sum(row, strip), sum(row, strip, 1));
      }
    }
  }

  void multiply_decoded() override {
    for (int k = 0; k < step(); ++k) {
      for (int strip = 0; strip < strips(); ++strip) as.vmovaps(spare(strip), decoded(k, strip));
      multiply_rows(k);
    }
  }

 protected:
  using Multiplier::Multiplier;

  // The weights for one k are in the first spare registers. Passes each row over them.
  void multiply_rows(int k) {
    const Ymm activation = spare(strips());
    for (int row = 0; row < rows(); ++row) {
      load_activation(activation, row, k);
      for (int strip = 0; strip < strips(); ++strip) {
        as.vfmadd231ps(sum(row, strip), spare(strip), activation);
      }
    }
  }

  void load_activation(const Ymm& value, int row, int vector) {
    if (geometry.lanes_along_k()) {
      as.vmovaps(value, activations(row, vector * kVectorBytes));
    } else {
      as.vbroadcastss(value, activations(row, vector * kFloatBytes));
    }
  }
};

class Fp8Multiplier final : public FloatMultiplier {
 public:
  Fp8Multiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source, step_of(context.geometry), sets_of(context.geometry)),
        decoder_(make_decoder(as, geometry)) {}

  void begin_decoding() override {
    const int working = uses_pairs() ? 3 + 2 * rows() : strips() + 1;
    const bool has_spare = spare(0).getIdx() + working < kVectorRegisters;
    decoder_->begin(has_spare ? std::optional(spare(working)) : std::nullopt);
  }

  void multiply_codes() override {
    const int quads = step() / (geometry.lanes_along_k() ? kVectorBytes : kQuadVectors);
    for (int index = 0; index < quads; ++index) {
      if (uses_pairs()) {
        for (const int j : {0, 1}) multiply_pairs(index, j);
      } else {
        for (int j = 0; j < kQuadVectors; ++j) multiply_singles(index, j);
      }
    }
  }

 private:
  static constexpr int kQuadVectors = PackedLayout::kLaneBytes;

  // A step reads at least a cache line from each strip, unless the span is too short for that.
  static int step_of(const Geometry& geometry) {
    if (geometry.lanes_along_k()) {
      return std::gcd(std::gcd(geometry.span(), geometry.padded_row_bytes()), kLineBytes);
    }
    if (geometry.span() <= kLongestUnrolledSpan) return geometry.span();
    return kLineBytes / PackedLayout::kStripRows;
  }

  static int sets_of(const Geometry& geometry) {
    return geometry.tiling.rows * geometry.strips() <= kLanes / 2 ? 2 : 1;
  }

  // With more rows, the activations of a pair no longer fit beside the sums.
  [[nodiscard]] bool uses_pairs() const { return rows() <= 2; }

  // Holds the activations for vectors j and j + 2 of a quad, and passes each strip over them.
  void multiply_pairs(int index, int j) {
    const std::array weights{spare(0), spare(1)};
    const Ymm selector = spare(2);
    const auto activation = [&](int row, int half) { return spare(3 + 2 * row + half); };
    as.vmovdqa(selector, decoder_->pair_selector(j));
    for (int row = 0; row < rows(); ++row) {
      for (const int half : {0, 1}) {
        load_activation(activation(row, half), row, index * kQuadVectors + j + 2 * half);
      }
    }
    for (int strip = 0; strip < strips(); ++strip) {
      decoder_->pair(weights[0], weights[1], quad(strip, index), selector);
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
      if (geometry.keeps_decoded()) as.vmovaps(decoded(k, strip), spare(strip));
    }
    multiply_rows(k);
  }

  std::unique_ptr<Decoder> decoder_;
};

/// A step is one block of the weights.
class Fp4Multiplier final : public FloatMultiplier {
 public:
  Fp4Multiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source, static_cast<int>(context.geometry.spec.b.block_cols()), 1),
        decoder_(as, Nibbles::twice) {}

  void begin_decoding() override {
    decoder_.begin(geometry.decodes_first() ? kFirstConstant : bytes(strips()).getIdx());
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

  // No sums are live yet, so this has every register.
  void decode() override {
    const Ymm decoded_bytes = ymm0;
    const Ymm weights = ymm1;
    const Ymm scales = ymm2;
    for (int strip = 0; strip < strips(); ++strip) {
      if (geometry.folds_scales()) as.vmovaps(scales, ptr[kScales + strip * kVectorBytes]);
      each_half([&](int index, int half) {
        decoder_.to_bytes(decoded_bytes, quad(strip, index), half);
        for (int j = 0; j < PackedLayout::kLaneBytes; ++j) {
          decoder_.to_floats(weights, decoded_bytes, j);
          if (geometry.folds_scales()) as.vmulps(weights, weights, scales);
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

  // They follow the weights and the activation.
  [[nodiscard]] Ymm bytes(int strip) const { return spare(strips() + 1 + strip); }

  NibbleDecoder decoder_;
};

}  // namespace

std::unique_ptr<Multiplier> make_fp8_multiplier(const StageContext& context,
                                                const WeightSource& source) {
  return std::make_unique<Fp8Multiplier>(context, source);
}

std::unique_ptr<Multiplier> make_fp4_multiplier(const StageContext& context,
                                                const WeightSource& source) {
  return std::make_unique<Fp4Multiplier>(context, source);
}

}  // namespace blockjit::x86
