#include <fmt/format.h>
#include <ggml-cpu.h>
#include <ggml.h>

#include <stdexcept>
#include <vector>

#include "tools/measure/rotation.hpp"
#include "tools/peers/peer.hpp"

namespace blockjit::peers {
namespace {

/// One matrix product as llama.cpp runs it: a planned graph on a lasting thread pool.
class GgmlPeer final : public Peer {
 public:
  GgmlPeer(ggml_type type, const Matrix& weights, int threads)
      : type_(type), threads_(threads), copies_(ggml_row_size(type, weights.cols) * weights.rows) {
    ggml_quantize_chunk(type, weights.values.data(), copies_.copy(0).data(), 0, weights.rows,
                        weights.cols, nullptr);
    copies_.replicate();
    ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
    pool_.reset(ggml_threadpool_new(&pool));
  }

  [[nodiscard]] std::string name() const override {
    return fmt::format("ggml {}", ggml_type_name(type_));
  }
  [[nodiscard]] double tolerance() const override { return 0.02; }

  measure::Work bind(const Matrix& a, const Matrix& out) override {
    const std::size_t bytes = 3 * ggml_tensor_overhead() + ggml_graph_overhead();
    context_.reset(ggml_init({.mem_size = bytes, .mem_buffer = nullptr, .no_alloc = true}));
    ggml_tensor* const weights = ggml_new_tensor_2d(context_.get(), type_, a.cols, out.cols);
    ggml_tensor* const input = ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, a.cols, a.rows);
    ggml_tensor* const product = ggml_mul_mat(context_.get(), weights, input);
    weights->data = copies_.copy(0).data();
    input->data = a.values.data();
    product->data = out.values.data();

    ggml_cgraph* const graph = ggml_new_graph(context_.get());
    ggml_build_forward_expand(graph, product);
    plan_ = ggml_graph_plan(graph, threads_, pool_.get());
    scratch_ = std::make_unique<Mapping>(plan_.work_size + 1);
    plan_.work_data = reinterpret_cast<std::uint8_t*>(scratch_->bytes().data());
    return [this, weights, graph] {
      weights->data = copies_.copy(copies_.next()).data();
      if (ggml_graph_compute(graph, &plan_) != GGML_STATUS_SUCCESS)
        throw std::runtime_error("ggml failed");
    };
  }

 private:
  ggml_type type_;
  int threads_;
  measure::Rotation copies_;
  std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool_{nullptr,
                                                                          ggml_threadpool_free};
  std::unique_ptr<ggml_context, decltype(&ggml_free)> context_{nullptr, ggml_free};
  std::unique_ptr<Mapping> scratch_;
  ggml_cplan plan_{};
};

}  // namespace

std::string start_ggml() {
  ggml_cpu_init();
  const bool has_avx2 =
      ggml_cpu_has_avx2() != 0 && ggml_cpu_has_fma() != 0 && ggml_cpu_has_f16c() != 0;
  const bool has_more = ggml_cpu_has_avx512() != 0 || ggml_cpu_has_avx_vnni() != 0;
  if (!has_avx2 || has_more || ggml_cpu_has_llamafile() == 0) {
    throw std::runtime_error(
        "ggml must be built for AVX2, FMA and F16C alone, with GGML_LLAMAFILE");
  }
  return fmt::format("ggml {} (AVX2, llamafile GEMM on)", ggml_version());
}

std::unique_ptr<Peer> make_ggml_q8_0(const Matrix& weights, int threads) {
  return std::make_unique<GgmlPeer>(GGML_TYPE_Q8_0, weights, threads);
}

std::unique_ptr<Peer> make_ggml_bf16(const Matrix& weights, int threads) {
  return std::make_unique<GgmlPeer>(GGML_TYPE_BF16, weights, threads);
}

}  // namespace blockjit::peers
