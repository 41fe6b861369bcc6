#include "codegen/x86/lookup_decoder.hpp"
#include "codegen/x86/multiplier_float.hpp"

namespace blockjit::x86 {
namespace {

class LookupMultiplier final : public FloatMultiplier {
 public:
  LookupMultiplier(const StageContext& context, const WeightSource& source)
      : FloatMultiplier(context, source), decoder_(make_lookup_decoder(as, geometry)) {}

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
      multiply_rows(vector, 0, vector % sets());
      multiply_rows(vector + 1, second, (vector + 1) % sets());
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

}  // namespace blockjit::x86
