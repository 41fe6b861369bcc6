#include <bit>

#include "codegen/x86/activations.hpp"
#include "codegen/x86/elements.hpp"
#include "codegen/x86/lookup_decoder.hpp"

namespace blockjit::x86 {
namespace {

constexpr int kGroup = 16;
constexpr Ymm kPairs = ymm0;
constexpr Ymm kLaterValues = ymm1;
constexpr Ymm kOrder = ymm15;

/// Writes bf16, which holds each value exactly, in the order in which the weights are decoded.
class Bf16Writer final : public ActivationWriter {
 public:
  using ActivationWriter::ActivationWriter;

  void write() override {
    as.vmovaps(kOrder, as.constant(top_words()));
    if (!is_fp4(type())) find_source();
    for (int k = 0; k < k_block(); k += kGroup) {
      if (is_fp4(type())) {
        load_fp4(k);
      } else {
        load_others(k);
      }
      as.vpermt2w(kPairs, kOrder, kLaterValues);
      store(k);
    }
    if (!geometry.prepared.has_scales) return;
    load_scale();
    write_scale();
  }

 private:
  // The indices for `vpermt2w` that take the high 16 bits of each f32 in two registers, in the
  // decoder's order.
  [[nodiscard]] Lanes top_words() const {
    Lanes order{};
    for (std::uint32_t pair = 0; pair < order.size(); ++pair) {
      const std::uint32_t first =
          geometry.loop.has_fp4_weights ? pair / 4 * 8 + pair % 4 : 2 * pair;
      const std::uint32_t second = first + (geometry.loop.has_fp4_weights ? 4 : 1);
      order[pair] = (2 * second + 1) << 16 | (2 * first + 1);
    }
    return order;
  }

  void load_others(int k) {
    load(kPairs, k);
    load(kLaterValues, k + kYmmLanes);
    if (type() == e4m3) multiply(as.splat(power_of_two(-kWidenedE4m3Exponent)));
  }

  // K is a multiple of 16, but may end inside the K block. Zeros are written past it.
  void load_fp4(int k) {
    Label past_k;
    as.zero(kPairs);
    as.zero(kLaterValues);
    as.lea(rax, ptr[kK + k]);
    as.cmp(rax, static_cast<std::uint32_t>(geometry.spec.k));
    as.jge(past_k);
    as.shr(rax, 1);
    const auto [positive, negative] = std::bit_cast<std::array<Lanes, 2>>(e2m1_floats());
    as.vmovaps(kTemp, as.constant(positive));
    for (const Ymm& values : {kPairs, kLaterValues}) {
      as.vpbroadcastd(values, ptr[kRowData + rax + (values == kPairs ? 0 : kYmmLanes / 2)]);
      as.vpsrlvd(values, values, as.constant(Lanes{0, 4, 8, 12, 16, 20, 24, 28}));
      as.vpermi2ps(values, kTemp, as.constant(negative));
    }
    if (geometry.loop.scales_activations) {
      load_scale(k);
      as.vmulps(kScale, kScale, as.splat(power_of_two(-kWidenedE4m3Exponent)));
      multiply(kScale);
    }
    as.L(past_k);
  }

  void multiply(const Operand& factor) {
    for (const Ymm& values : {kPairs, kLaterValues}) as.vmulps(values, values, factor);
  }

  // With lanes along K, the first 8 of every 16 values go to one vector and the last 8 to the next,
  // as the decoder orders them.
  void store(int k) {
    const int bytes = geometry.prepared.value_bytes;
    if (!geometry.loop.reorders_along_k) {
      const int offset = k * bytes;
      as.vmovups(ptr[kPrepared + offset], kPairs);
      return;
    }
    const int offset = (k - k % kLineBytes / 2) * bytes;
    as.vmovups(ptr[kPrepared + offset], Xmm(kPairs.getIdx()));
    as.vextractf128(ptr[kPrepared + offset + kLineBytes], kPairs, 1);
  }
};

}  // namespace

std::unique_ptr<ActivationWriter> make_bf16_writer(Assembler& as, const Geometry& geometry) {
  return std::make_unique<Bf16Writer>(as, geometry);
}

}  // namespace blockjit::x86
