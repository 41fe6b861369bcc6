#include "codegen/x86/lookup_decoder.hpp"
#include "codegen/x86/multiplier.hpp"

namespace blockjit::x86 {
namespace {

using Xbyak::Tmm;

constexpr int kTileRows = 16;
constexpr int kTileRegisters = 8;
/// Each row of a tile of weights covers two elements of K.
constexpr int kTileK = 2 * kTileRows;

constexpr Reg64 kRowStride = r13;
constexpr Reg64 kPanelStride = r14;  ///< Of the decoded weights, and of the sums.

/// AMX, whose 8 registers are tiles of 16 rows. Two tiles of activations are multiplied by two of
/// weights into four of partial sums, so four multiplies need four loads. AMX cannot scale, so
/// after each K block the sums go through the stack into vector registers.
class AmxMultiplier final : public Multiplier {
 public:
  AmxMultiplier(const StageContext& context, const WeightSource& source)
      : Multiplier(context, source, kTileK),
        decoder_(make_lookup_decoder(as, geometry)),
        sums_(as.stack(rows() * panel_bytes())) {}

  // Every task configures the tiles, since another library on this thread may have changed their
  // shapes.
  void begin_task() override {
    constexpr int kColumnBytesAt = 16;
    constexpr int kRowsAt = 48;
    Bytes config{1};  // The palette.
    for (int tile = 0; tile < kTileRegisters; ++tile) {
      config[kColumnBytesAt + 2 * tile] = kLineBytes;
      config[kRowsAt + tile] = kTileRows;
    }
    as.ldtilecfg(as.constant(config));
  }

  void end_task() override { as.tilerelease(); }

  void begin_decoding() override { decoder_->begin(); }

  [[nodiscard]] int decode_step() const override {
    if (geometry.loop.has_plain_weights) return kTileK / 2;
    return geometry.loop.has_fp4_weights ? static_cast<int>(geometry.spec.b.block_cols()) : kTileK;
  }

  void decode() override { decode_with(*decoder_); }

  // K may end in the middle of a tile. Its other rows meet activations that are zero, but stale
  // bytes there could be a NaN, so they are zeroed.
  void end_decoding() override {
    if (geometry.weight_row.end % geometry.weight_row.bytes_for(kTileK) == 0) return;
    Label whole;
    as.test(kIndex, geometry.weight_row.bytes_for(kTileK) - 1);
    as.jz(whole);
    as.zero(spare(0));
    for (int vector = 0; vector < kTileRows / 2; ++vector) {
      for (int strip = 0; strip < strips(); ++strip) as.vmovaps(decoded(vector, strip), spare(0));
    }
    as.L(whole);
  }

  void begin_k_block() override {
    as.mov(kRowStride, geometry.prepared.row_bytes);
    as.mov(kPanelStride, panel_bytes());
    each_tile([&](int half, int strip) { as.tilezero(sum_tile(half, strip)); });
  }

  void multiply_decoded() override {
    each_tile([&](int half, int strip) {
      const Tmm activations(4 + half);
      const Tmm weights(6 + strip);
      const int rows_before = half * kTileRows * geometry.prepared.row_bytes;
      const int strips_before = strip * kLineBytes;
      if (strip == 0) as.tileloadd(activations, ptr[kActivations + kRowStride + rows_before]);
      if (half == 0) as.tileloadd(weights, ptr[kDecoded + kPanelStride + strips_before]);
      as.tdpbf16ps(sum_tile(half, strip), activations, weights);
    });
  }

  void end_k_block() override {
    each_tile([&](int half, int strip) {
      as.tilestored(ptr[stored_sum(half * kTileRows, strip) + kPanelStride], sum_tile(half, strip));
    });
  }

  Vector take_sum(int row, int strip) override {
    as.vmovaps(spare(3), ptr[stored_sum(row, strip)]);
    return spare(3);
  }

 private:
  static Tmm sum_tile(int half, int strip) { return Tmm(2 * half + strip); }

  template <typename Body>
  static void each_tile(const Body& body) {
    for (const int half : {0, 1}) {
      for (const int strip : {0, 1}) body(half, strip);
    }
  }

  [[nodiscard]] int panel_bytes() const { return strips() * kLineBytes; }
  [[nodiscard]] RegExp stored_sum(int row, int strip) const {
    const int offset = row * panel_bytes() + strip * kLineBytes;
    return sums_ + offset;
  }

  std::unique_ptr<LookupDecoder> decoder_;
  RegExp sums_;  ///< f32 [rows][strips][lanes]
};

}  // namespace

std::unique_ptr<Multiplier> make_amx_multiplier(const StageContext& context,
                                                const WeightSource& source) {
  return std::make_unique<AmxMultiplier>(context, source);
}

}  // namespace blockjit::x86
