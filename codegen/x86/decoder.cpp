#include "codegen/x86/decoder.hpp"

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {
namespace {

/// Moves a code's sign, exponent and mantissa to their places in an f32. E4M3 subnormals become
/// f32 subnormals, which AMD multiplies at full speed and Intel does not.
class ShiftDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  Address pair_selector(int j) override { return as().splat(j == 0 ? 0x00100010 : 0x10001000); }

  // One multiply by 16 picks a byte from each word, extends its sign and shifts it.
  void pair(const Ymm& first, const Ymm& second, const RegExp& quad, const Ymm& selector) override {
    as().vpmaddubsw(second, selector, ptr[quad]);
    as().vpslld(first, second, 16);
    apply_mask(second);
    apply_mask(first);
  }

  // Loading from an earlier address puts byte j at the top of its lane for free.
  void single(const Ymm& weights, const RegExp& quad, int j, int /*strip*/) override {
    as().vmovdqu(weights, ptr[quad + j - 3]);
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
  HalfDecoder(Assembler& as, int strips)
      : Decoder(as), halves_(as.stack(2 * strips * kVectorBytes)) {}

  Address pair_selector(int j) override { return as().constant(bytes_to_word_tops(j)); }

  void pair(const Ymm& first, const Ymm& second, const RegExp& quad, const Ymm& selector) override {
    store_halves(halves_, first, quad, selector);
    as().vcvtph2ps(first, ptr[halves_]);
    as().vcvtph2ps(second, ptr[halves_ + kVectorBytes / 2]);
  }

  void single(const Ymm& weights, const RegExp& quad, int j, int strip) override {
    const int slot = (2 * strip + j % 2) * kVectorBytes;
    if (j < 2) store_halves(halves_ + slot, weights, quad, pair_selector(j));
    as().vcvtph2ps(weights, ptr[halves_ + slot + j / 2 * kVectorBytes / 2]);
  }

 private:
  [[nodiscard]] std::uint32_t mask() const override { return 0xBF80BF80; }

  void store_halves(const RegExp& slot, const Ymm& temp, const RegExp& quad,
                    const Operand& selector) {
    as().vmovdqu(temp, ptr[quad]);
    as().vpshufb(temp, temp, selector);
    as().vpermq(temp, temp, 0xD8);
    as().vpsraw(temp, temp, 1);
    apply_mask(temp);
    as().vmovdqa(ptr[slot], temp);
  }

  RegExp halves_;
};

}  // namespace

void Decoder::begin(const std::optional<Ymm>& spare) {
  mask_register_ = spare;
  if (spare) as_.vmovdqa(*spare, as_.splat(mask()));
}

void Decoder::apply_mask(const Ymm& vector) {
  if (mask_register_) {
    as_.vpand(vector, vector, *mask_register_);
  } else {
    as_.vpand(vector, vector, as_.splat(mask()));
  }
}

std::unique_ptr<Decoder> make_decoder(Assembler& as, const Geometry& geometry) {
  if (geometry.tiling.decode == Decode::shift) return std::make_unique<ShiftDecoder>(as);
  return std::make_unique<HalfDecoder>(as, geometry.strips());
}

// The exponent bias of the wider type, less E4M3's 7.
int decode_loss(Decode decode) { return decode == Decode::shift ? 127 - 7 : 15 - 7; }

}  // namespace blockjit::x86
