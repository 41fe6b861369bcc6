#include <fmt/format.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>
#include <unordered_map>

#include "runtime/measure/rotation.hpp"
#include "tools/peers/peer.hpp"

namespace blockjit::peers {
namespace {

using Tag = dnnl::memory::format_tag;

const dnnl::engine& engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

dnnl::memory::desc matrix(std::int64_t rows, std::int64_t cols, Tag tag) {
  return {{rows, cols}, dnnl::memory::data_type::f32, tag};
}

dnnl::matmul::primitive_desc describe(std::int64_t m, std::int64_t n, std::int64_t k) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return {engine(), matrix(m, k, Tag::ab), matrix(k, n, Tag::any), matrix(m, n, Tag::ab),
          attributes};
}

/// A matmul made for each M, with weights prepacked in the layout that it asks for.
class OneDnnPeer final : public Peer {
 public:
  explicit OneDnnPeer(const Matrix& weights) : weights_(weights) {}

  [[nodiscard]] std::string name() const override { return "oneDNN f32"; }
  [[nodiscard]] double tolerance() const override { return 1e-5; }

  measure::Work bind(const Matrix& a, const Matrix& out) override {
    const dnnl::matmul::primitive_desc plan = describe(a.rows, out.cols, a.cols);
    if (!copies_ || packed_.get_desc() != plan.weights_desc()) prepack(plan.weights_desc());
    arguments_ = {{DNNL_ARG_SRC, {plan.src_desc(), engine(), a.values.data()}},
                  {DNNL_ARG_WEIGHTS, packed_},
                  {DNNL_ARG_DST, {plan.dst_desc(), engine(), out.values.data()}},
                  {DNNL_ARG_SCRATCHPAD, {plan.scratchpad_desc(), engine()}}};
    return [this, matmul = dnnl::matmul(plan)] {
      packed_.set_data_handle(copies_->copy(copies_->next()).data());
      matmul.execute(stream_, arguments_);
      stream_.wait();
    };
  }

 private:
  void prepack(const dnnl::memory::desc& layout) {
    copies_ = std::make_unique<measure::Rotation>(layout.get_size());
    packed_ = dnnl::memory(layout, engine(), copies_->copy(0).data());
    dnnl::memory plain(matrix(weights_.cols, weights_.rows, Tag::ba), engine(),
                       weights_.values.data());
    dnnl::reorder(plain, packed_).execute(stream_, plain, packed_);
    stream_.wait();
    copies_->replicate();
  }

  Matrix weights_;
  dnnl::stream stream_{engine()};
  std::unique_ptr<measure::Rotation> copies_;
  dnnl::memory packed_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

}  // namespace

std::string start_onednn() {
  dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2);
  if (dnnl::get_effective_cpu_isa() != dnnl::cpu_isa::avx2) {
    throw std::runtime_error("oneDNN could not be held to AVX2");
  }
  const dnnl::version_t& version = *dnnl::version();
  if (version.cpu_runtime != DNNL_RUNTIME_OMP) throw std::runtime_error("oneDNN must use OpenMP");
  return fmt::format("oneDNN {}.{}.{} ({})", version.major, version.minor, version.patch,
                     describe(64, 1024, 1024).impl_info_str());
}

std::unique_ptr<Peer> make_onednn_f32(const Matrix& weights) {
  return std::make_unique<OneDnnPeer>(weights);
}

measure::Work onednn_cache_hit(std::int64_t m, std::int64_t n, std::int64_t k) {
  return [plan = describe(m, n, k)] { const dnnl::matmul primitive(plan); };
}

}  // namespace blockjit::peers
