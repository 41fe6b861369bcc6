#include "codegen/x86/activations.hpp"
#include "codegen/x86/decoder.hpp"
#include "codegen/x86/elements.hpp"
#include "codegen/x86/nibble_decoder.hpp"
#include "codegen/x86/prepare.hpp"

namespace blockjit::x86 {
namespace {

constexpr Ymm kFactor = ymm15;

class FloatWriter final : public ActivationWriter {
 public:
  using ActivationWriter::ActivationWriter;

  void write() override {
    find_source();
    if (geometry.spec.a.scaled()) {
      load_scale();
      as.vmovaps(kFactor, as.splat(power_of_two(gain() - kWidenedE4m3Exponent)));
    } else if (geometry.prepared.has_scales) {
      choose_scale();
    } else {
      as.vmovaps(kFactor, as.splat(power_of_two(gain())));
    }
    write_values();
    if (geometry.prepared.has_scales) write_scale();
  }

 private:
  // Activations are multiplied by the factor that the decoder leaves out, which could overflow. So
  // plain floats get a scale too: the smallest power of two, from 1 up, that keeps this K block
  // finite. Magnitudes are compared as integers, so NaN is the largest.
  void choose_scale() {
    // Floats below 2^8 can take FP8's factor of 2^120, and those below 4 can take FP4's.
    const std::uint32_t unscaled = power_of_two(geometry.loop.has_fp4_weights ? 1 : 7);
    const Ymm largest = ymm0;
    const Ymm value = ymm1;
    as.vmovaps(largest, as.splat(unscaled));
    for (int k = 0; k < k_block(); k += kYmmLanes) {
      load(value, k);
      as.vpand(value, value, as.splat(0x7F800000));
      as.vpmaxsd(largest, largest, value);
    }
    as.vperm2i128(value, largest, largest, 1);
    as.vpmaxsd(largest, largest, value);
    for (const int order : {0x4E, 0xB1}) {
      as.vpshufd(value, largest, order);
      as.vpmaxsd(largest, largest, value);
    }
    const Ymm excess = largest;
    as.vpsubd(excess, largest, as.splat(unscaled));
    as.vpaddd(kScale, excess, as.splat(power_of_two(0)));
    as.vmovaps(kFactor, as.splat(power_of_two(gain())));
    as.vpsubd(kFactor, kFactor, excess);
  }

  void write_values() {
    const int vectors = std::min(4, k_block() / kYmmLanes);
    for (int k = 0; k < k_block(); k += vectors * kYmmLanes) {
      std::array<Ymm, 4> values{ymm0, ymm1, ymm2, ymm3};
      for (int i = 0; i < vectors; ++i) {
        load(values[i], k + i * kYmmLanes);
        as.vmulps(values[i], values[i], kFactor);
      }
      if (geometry.loop.reorders_along_k) values = in_quad_order(values);
      for (int i = 0; i < vectors; ++i) {
        const int offset = place_of(k, i) * kFloatBytes;
        as.vmovaps(ptr[kPrepared + offset], values[i]);
      }
    }
  }

  // Where 8 values go. With lanes along K and AVX-512, a quad covers 64 elements. They are
  // converted 32 at a time, and each 32 give one half of all four vectors.
  [[nodiscard]] int place_of(int k, int vector) const {
    if (!geometry.loop.reorders_along_k) return k + vector * kYmmLanes;
    const int in_quad = k % geometry.isa.vector_bytes();
    return k - in_quad + in_quad / 4 + vector * geometry.isa.lanes();
  }

  // Vector j of the result holds every fourth value from j on, as a decoded quad does.
  std::array<Ymm, 4> in_quad_order(const std::array<Ymm, 4>& values) {
    const std::array<Ymm, 4> rows{ymm4, ymm5, ymm6, ymm7};
    for (int i = 0; i < 4; ++i) {
      as.vperm2f128(rows[i], values[i / 2], values[2 + i / 2], i % 2 == 0 ? 0x20 : 0x31);
    }
    return transpose_halves(as, rows, kTemp);
  }

  // The power of two that makes up for the decoder's own factor.
  [[nodiscard]] int gain() const {
    if (geometry.loop.has_plain_weights || geometry.tiling.folds_e8m0) return 0;
    if (geometry.loop.has_fp4_weights && !geometry.loop.uses_shifts)
      return geometry.isa.has_avx512 ? 0 : -kNibbleFloatExponent;
    return decode_loss(geometry) - sums_loss(geometry);
  }
};

}  // namespace

std::unique_ptr<ActivationWriter> make_float_writer(Assembler& as, const Geometry& geometry) {
  return std::make_unique<FloatWriter>(as, geometry);
}

}  // namespace blockjit::x86
