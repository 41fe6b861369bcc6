#include <fmt/format.h>

#include <cstdio>
#include <stdexcept>

#include "codegen/target_table.hpp"
#include "tools/peers/ggml_parts.hpp"

namespace blockjit::peers {
namespace {

Storage quantized(ggml_type type, const Matrix& weights) {
  return {.type = type, .rows = weights.rows, .cols = weights.cols, .write = [=](std::byte* to) {
            ggml_quantize_chunk(type, weights.values.data(), to, 0, weights.rows, weights.cols,
                                nullptr);
          }};
}

class GgmlPeer final : public Peer {
 public:
  GgmlPeer(const Storage& weights, int threads)
      : weights_(weights, measure::Copies::many), runner_(threads) {}

  [[nodiscard]] std::string name() const override { return weights_.name(); }
  [[nodiscard]] double tolerance() const override { return 0.02; }

  measure::Timer bind(const Matrix& a, const Matrix& out) override {
    context_ = make_ggml_context();
    ggml_tensor* const weights = weights_.tensor(context_.get(), 1);
    ggml_tensor* const input = ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, a.cols, a.rows);
    ggml_tensor* const product = ggml_mul_mat(context_.get(), weights, input);
    input->data = a.values.data();
    product->data = out.values.data();
    runner_.plan(context_.get(), product);
    return measure::by_wall_clock([this, weights] {
      weights->data = weights_.next_copy();
      runner_.run();
    });
  }

 private:
  GgmlWeights weights_;
  GgmlRunner runner_;
  GgmlContext context_{nullptr, ggml_free};
};

}  // namespace

std::string start_ggml(const Instructions& held) {
  const Target target = held.target;
  std::vector<std::string_view> wanted = llvm_features(target);
  if (held.adds_vnni)
    wanted.emplace_back(has_feature(target, Feature::avx512f) ? "avx512vnni" : "avxvnni");
  ggml_cpu_init();
  const auto log = [](ggml_log_level level, const char* text, void* /*user*/) {
    if (level >= GGML_LOG_LEVEL_WARN) std::fputs(text, stderr);
  };
  ggml_log_set(log, nullptr);
  for (const auto& [feature, built] : {std::pair{"avx2", ggml_cpu_has_avx2()},
                                       {"fma", ggml_cpu_has_fma()},
                                       {"f16c", ggml_cpu_has_f16c()},
                                       {"avxvnni", ggml_cpu_has_avx_vnni()},
                                       {"avx512f", ggml_cpu_has_avx512()},
                                       {"avx512vbmi", ggml_cpu_has_avx512_vbmi()},
                                       {"avx512vnni", ggml_cpu_has_avx512_vnni()},
                                       {"avx512bf16", ggml_cpu_has_avx512_bf16()},
                                       {"amx-tile", ggml_cpu_has_amx_int8()}}) {
    if ((built != 0) == (std::ranges::count(wanted, feature) != 0)) continue;
    throw std::runtime_error(fmt::format("ggml must be built {} {}, to match {}",
                                         built != 0 ? "without" : "with", feature, target.name()));
  }
  if (ggml_cpu_has_llamafile() == 0)
    throw std::runtime_error("ggml must be built with GGML_LLAMAFILE");
  return fmt::format("ggml {} (llamafile GEMM on)", ggml_version());
}

std::unique_ptr<Peer> make_ggml_q8_0(const Matrix& weights, int threads) {
  return std::make_unique<GgmlPeer>(quantized(GGML_TYPE_Q8_0, weights), threads);
}

std::unique_ptr<Peer> make_ggml_bf16(const Matrix& weights, int threads) {
  return std::make_unique<GgmlPeer>(quantized(GGML_TYPE_BF16, weights), threads);
}

std::unique_ptr<Peer> make_ggml_nvfp4(const Operand& weights, int threads) {
  return std::make_unique<GgmlPeer>(fp4_storage(GGML_TYPE_NVFP4, weights), threads);
}

std::unique_ptr<Peer> make_ggml_mxfp4(const Operand& weights, int threads) {
  return std::make_unique<GgmlPeer>(fp4_storage(GGML_TYPE_MXFP4, weights), threads);
}

std::unique_ptr<Peer> make_ggml_mxfp4_repacked(const Operand& weights, int threads) {
  Storage storage = fp4_storage(GGML_TYPE_MXFP4, weights);
  storage.repacked = true;
  return std::make_unique<GgmlPeer>(storage, threads);
}

}  // namespace blockjit::peers
