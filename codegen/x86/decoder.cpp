#include "codegen/x86/decoder.hpp"

#include <bit>

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {
namespace {

/// Moves a code's sign, exponent and mantissa to their places in an f32. E4M3 subnormals become
/// f32 subnormals, which AMD multiplies at full speed and Intel does not.
class ShiftDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  Address selector(int j) override { return as().splat(j == 0 ? 0x00100010 : 0x10001000); }

  // `vpmaddubsw` by 16 and 0 does three things at once: it picks one byte of each 16 bits, extends
  // its sign, and shifts it left by 4.
  void two(const Vector& first, const Vector& second, const RegExp& quad,
           const Vector& control) override {
    as().vpmaddubsw(second, control, ptr[quad]);
    as().vpslld(first, second, 16);
    apply_mask(second);
    apply_mask(first);
  }

  // A load that starts 3 - j bytes early has byte j at the top of each lane, with no shuffle.
  void single(const Vector& weights, const RegExp& quad, int j, int /*strip*/) override {
    as().vmovups(weights, ptr[quad + j - 3]);
    as().vpsrad(weights, weights, 4);
    apply_mask(weights);
  }

 private:
  [[nodiscard]] std::uint32_t mask() const override { return 0x87F00000; }
};

/// Makes f16 of the codes and lets `vcvtph2ps` normalize them, so no subnormal is multiplied. The
/// halves go through the stack, because converting from memory needs no shuffle.
class HalfDecoder final : public Decoder {
 public:
  HalfDecoder(Assembler& as, const Geometry& geometry)
      : Decoder(as),
        bytes_(geometry.isa.vector_bytes()),
        halves_(as.stack(2 * geometry.loop.strips * bytes_)) {}

  void begin(const std::optional<Vector>& spare) override {
    Decoder::begin(spare);
    if (!order().isZMM()) return;
    constexpr std::array<std::uint64_t, 8> kEvensFirst{0, 2, 4, 6, 1, 3, 5, 7};
    as().vmovaps(order(), as().constant(std::bit_cast<Bytes>(kEvensFirst)));
  }

  Address selector(int j) override { return as().constant(bytes_to_word_tops(j)); }

  void two(const Vector& first, const Vector& second, const RegExp& quad,
           const Vector& control) override {
    store_halves(halves_, first, quad, control);
    as().vcvtph2ps(first, ptr[halves_]);
    as().vcvtph2ps(second, ptr[halves_ + bytes_ / 2]);
  }

  void single(const Vector& weights, const RegExp& quad, int j, int strip) override {
    const int slot = (2 * strip + j % 2) * bytes_;
    if (j < 2) store_halves(halves_ + slot, weights, quad, selector(j));
    as().vcvtph2ps(weights, ptr[halves_ + slot + j / 2 * bytes_ / 2]);
  }

 private:
  [[nodiscard]] std::uint32_t mask() const override { return 0xBF80BF80; }

  [[nodiscard]] Vector order() const { return as().vector(as().registers() - 1); }

  void store_halves(const RegExp& slot, const Vector& temp, const RegExp& quad,
                    const Operand& control) {
    as().vmovups(temp, ptr[quad]);
    as().vpshufb(temp, temp, control);
    if (temp.isZMM()) {
      as().vpermq(temp, order(), temp);
    } else {
      as().vpermq(temp, temp, 0xD8);
    }
    as().vpsraw(temp, temp, 1);
    apply_mask(temp);
    as().vmovaps(ptr[slot], temp);
  }

  int bytes_;
  RegExp halves_;
};

}  // namespace

void Decoder::begin(const std::optional<Vector>& spare) {
  mask_register_ = spare;
  if (spare) as_.vmovaps(*spare, as_.splat(mask()));
}

void Decoder::apply_mask(const Vector& vector) {
  if (mask_register_) {
    as_.and_bits(vector, vector, *mask_register_);
  } else {
    as_.and_bits(vector, vector, as_.splat(mask()));
  }
}

std::unique_ptr<Decoder> make_decoder(Assembler& as, const Geometry& geometry) {
  if (geometry.loop.uses_shifts) return std::make_unique<ShiftDecoder>(as);
  return std::make_unique<HalfDecoder>(as, geometry);
}

// A code's fields are read with the wider type's exponent bias, f32's or f16's, in place of their
// own.
int decode_loss(const Geometry& geometry) {
  return (geometry.loop.uses_shifts ? 127 : 15) - (geometry.loop.has_fp4_weights ? 1 : 7);
}

}  // namespace blockjit::x86
