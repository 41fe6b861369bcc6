#include <numeric>

#include "codegen/x86/decoder.hpp"
#include "codegen/x86/lookup_decoder.hpp"
#include "codegen/x86/multiplier.hpp"
#include "codegen/x86/nibble_decoder.hpp"

namespace blockjit::x86 {
namespace {

/// A K block up to this long is unrolled into a single step.
constexpr int kLongestUnrolledKBlock = 32;

/// For FP4, a step is one block of the weights. For FP8, it reads a whole cache line from each
/// strip, so that the step can prefetch one, unless the K block is too short.
int step_of(const Geometry& geometry) {
  if (geometry.loop.has_fp4_weights) return static_cast<int>(geometry.spec.b.block_cols());
  if (geometry.loop.lanes_along_k) {
    return std::gcd(std::gcd(geometry.loop.k_block, geometry.weight_row.padded_bytes), kLineBytes);
  }
  if (geometry.loop.k_block <= kLongestUnrolledKBlock) return geometry.loop.k_block;
  return kLineBytes / kYmmLanes;
}

/// The base of the multipliers whose partial sums are f32 vector registers. A decoded vector of
/// weights has one f32, or two bf16, in each lane.
class FloatMultiplier : public Multiplier {
 public:
  void begin_k_block() override {
    for (int index = 0; index < geometry.loop.sum_registers; ++index) as.zero(as.vector(index));
  }

  void end_k_block() override {
    for (int row = 0; row < rows() && sets() == 2; ++row) {
      for (int strip = 0; strip < strips(); ++strip) {
        as.vaddps(sum(row, strip), sum(row, strip), sum(row, strip, 1));
      }
    }
  }

  void multiply_decoded() override {
    for (int vector = 0; vector < vectors(); ++vector) {
      for (int strip = 0; strip < strips(); ++strip)
        as.vmovaps(spare(strip), decoded(vector, strip));
      multiply_rows(vector);
    }
  }

 protected:
  using Multiplier::Multiplier;

  /// The decoded vectors that one strip gives in a step.
  [[nodiscard]] int vectors() const {
    return step() * geometry.prepared.value_bytes /
           (geometry.loop.lanes_along_k ? geometry.isa.vector_bytes() : kFloatBytes);
  }

  // Multiplies every row of activations by one decoded vector of each strip. Those are in the spare
  // registers from `first` on.
  void multiply_rows(int vector, int first = 0, int set = 0) {
    const Vector activation = spare(first + strips());
    for (int row = 0; row < rows(); ++row) {
      load_activation(activation, row, vector);
      for (int strip = 0; strip < strips(); ++strip) {
        if (geometry.loop.uses_bf16) {
          as.vdpbf16ps(sum(row, strip, set), spare(first + strip), activation);
        } else {
          as.vfmadd231ps(sum(row, strip, set), spare(first + strip), activation);
        }
      }
    }
  }

  void load_activation(const Vector& value, int row, int vector) {
    if (geometry.loop.lanes_along_k) {
      as.vmovaps(value, activations(row, vector * geometry.isa.vector_bytes()));
    } else {
      as.vbroadcastss(value, activations(row, vector * kFloatBytes));
    }
  }
};

class Fp8Multiplier final : public FloatMultiplier {
 public:
  Fp8Multiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source, step_of(context.geometry)),
        decoder_(make_decoder(as, geometry)) {}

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

/// FP4 weights as f32, with AVX2.
class Fp4Multiplier final : public FloatMultiplier {
 public:
  Fp4Multiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source, step_of(context.geometry)), decoder_(as, Nibbles::twice) {}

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
          if (geometry.loop.scales_weights) as.vmulps(weights, weights, scales);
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

/// MXFP4 weights for one row of activations with AVX2, where decoding is most of the work. It moves
/// a code's bits into an f32, as FP8's `shift` does, in 17 instructions for a quad where the table
/// takes 21.
class Fp4ShiftMultiplier final : public FloatMultiplier {
 public:
  Fp4ShiftMultiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source, step_of(context.geometry)) {}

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

class LookupMultiplier final : public FloatMultiplier {
 public:
  LookupMultiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source, step_of(context.geometry)),
        decoder_(make_lookup_decoder(as, geometry)) {}

  void begin_decoding() override { decoder_->begin(); }

  // It decodes two vectors at once. The spare registers hold the first of each strip and an
  // activation, and then the same for the second.
  void multiply_codes() override {
    const int second = strips() + 1;
    const int in_quad = decoder_->vectors();
    for (int vector = 0; vector < vectors(); vector += 2) {
      for (int strip = 0; strip < strips(); ++strip) {
        const std::array weights{spare(strip), spare(second + strip)};
        decoder_->two(weights, quad(strip, vector / in_quad), vector % in_quad, spare(strips()));
        for (int i = 0; i < 2 && geometry.loop.keeps_decoded; ++i)
          as.vmovaps(decoded(vector + i, strip), weights[i]);
      }
      multiply_rows(vector);
      multiply_rows(vector + 1, second, sets() - 1);
    }
  }

  void decode() override { decode_with(*decoder_); }

 private:
  std::unique_ptr<LookupDecoder> decoder_;
};

}  // namespace

std::unique_ptr<Multiplier> make_lookup_multiplier(const StageContext& context,
                                                   const WeightSource& source) {
  return std::make_unique<LookupMultiplier>(context, source);
}

std::unique_ptr<Multiplier> make_fp8_multiplier(const StageContext& context,
                                                const WeightSource& source) {
  return std::make_unique<Fp8Multiplier>(context, source);
}

std::unique_ptr<Multiplier> make_fp4_multiplier(const StageContext& context,
                                                const WeightSource& source) {
  if (context.geometry.loop.uses_shifts)
    return std::make_unique<Fp4ShiftMultiplier>(context, source);
  return std::make_unique<Fp4Multiplier>(context, source);
}

}  // namespace blockjit::x86
