#include "codegen/x86/elements.hpp"
#include "codegen/x86/multiplier_float.hpp"

namespace blockjit::x86 {
namespace {

/// bf16 or f16 weights, widened to f32. A quad has two of them in each lane.
class PlainMultiplier final : public FloatMultiplier {
 public:
  PlainMultiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source),
        halves_(as.stack(is_f16() ? strips() * geometry.isa.vector_bytes() : 0)) {}

  void begin_decoding() override {
    if (!is_f16() || !geometry.isa.has_avx512) return;
    Bytes evens_first{};
    for (std::size_t word = 0; word < 32; ++word) evens_first[2 * word] = word % 16 * 2 + word / 16;
    as.vmovaps(order(), as.constant(evens_first));
  }

  void multiply_codes() override {
    for (int vector = 0; vector < vectors(); ++vector) {
      for (int strip = 0; strip < strips(); ++strip) {
        widen(spare(strip), quad(strip, vector / 2), vector % 2, strip);
        if (geometry.loop.keeps_decoded) as.vmovaps(decoded(vector, strip), spare(strip));
      }
      multiply_rows(vector);
    }
  }

 private:
  [[nodiscard]] bool is_f16() const { return geometry.spec.b.element() == f16; }
  [[nodiscard]] Vector order() const { return as.vector(as.registers() - 1); }

  // Gives element j of each lane, or with lanes along K the j-th half of the quad.
  void widen(const Vector& weights, const RegExp& quad, int j, int strip) {
    const int half = j * geometry.isa.vector_bytes() / 2;
    if (is_f16()) {
      const RegExp slot = halves_ + strip * geometry.isa.vector_bytes();
      if (!geometry.loop.lanes_along_k && j == 0) store_evens_first(slot, weights, quad);
      as.vcvtph2ps(weights, ptr[(geometry.loop.lanes_along_k ? quad : slot) + half]);
    } else if (geometry.loop.lanes_along_k) {
      as.vpmovzxwd(weights, ptr[quad + half]);
      as.vpslld(weights, weights, 16);
    } else if (j == 0) {
      as.vmovups(weights, ptr[quad]);
      as.vpslld(weights, weights, 16);
    } else {
      as.vmovups(weights, ptr[quad]);
      as.and_bits(weights, weights, as.splat(0xFFFF0000));
    }
  }

  void store_evens_first(const RegExp& slot, const Vector& temp, const RegExp& quad) {
    if (temp.isZMM()) {
      as.vpermw(temp, order(), ptr[quad]);
    } else {
      as.vmovups(temp, ptr[quad]);
      as.vpshufb(temp, temp, as.constant(kEvenWordsFirst));
      as.vpermq(temp, temp, 0xD8);
    }
    as.vmovaps(ptr[slot], temp);
  }

  RegExp halves_;  ///< For each strip, a quad of f16 whose even elements come first.
};

}  // namespace

std::unique_ptr<Multiplier> make_plain_multiplier(const StageContext& context,
                                                  const WeightSource& source) {
  return std::make_unique<PlainMultiplier>(context, source);
}

}  // namespace blockjit::x86
