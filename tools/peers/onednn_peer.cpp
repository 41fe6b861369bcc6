#include <fmt/format.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>
#include <unordered_map>

#include "codegen/target_table.hpp"
#include "runtime/measure/rotation.hpp"
#include "tools/peers/peer.hpp"

namespace blockjit::peers {
namespace {

using Tag = dnnl::memory::format_tag;

const dnnl::engine& engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

dnnl::memory::desc matrix(std::int64_t rows, std::int64_t cols, DType type, Tag tag) {
  using Type = dnnl::memory::data_type;
  const Type narrow = type == bf16 ? Type::bf16 : Type::f8_e4m3;
  return {{rows, cols}, type == f32 ? Type::f32 : narrow, tag};
}

/// Empty if oneDNN has no such matmul.
dnnl::matmul::primitive_desc describe(std::int64_t m, std::int64_t n, std::int64_t k,
                                      DType type = f32) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (type == e4m3) attributes.set_fpmath_mode(dnnl::fpmath_mode::bf16, true);
  return {engine(),
          matrix(m, k, type == f32 ? f32 : bf16, Tag::ab),
          matrix(k, n, type, Tag::any),
          matrix(m, n, f32, Tag::ab),
          attributes,
          /*allow_empty=*/true};
}

/// A matmul made for each M, with weights prepacked in the layout that it asks for, and activations
/// already in its type.
class OneDnnPeer final : public Peer {
 public:
  OneDnnPeer(const Matrix& weights, DType type) : weights_(weights), type_(type) {}

  [[nodiscard]] std::string name() const override { return "oneDNN " + to_string(type_); }
  [[nodiscard]] double tolerance() const override {
    if (type_ == f32) return 1e-5;
    return type_ == bf16 ? 4e-3 : 0.25;  // Its FP8 weights have no scales.
  }

  measure::Timer bind(const Matrix& a, const Matrix& out) override {
    const dnnl::matmul::primitive_desc plan = describe(a.rows, out.cols, a.cols, type_);
    if (!copies_ || packed_.get_desc() != plan.weights_desc()) prepack(plan.weights_desc());
    activations_ = std::make_unique<Mapping>(plan.src_desc().get_size());
    dnnl::memory source(plan.src_desc(), engine(), activations_->bytes().data());
    convert({matrix(a.rows, a.cols, f32, Tag::ab), engine(), a.values.data()}, source);
    arguments_ = {{DNNL_ARG_SRC, source},
                  {DNNL_ARG_WEIGHTS, packed_},
                  {DNNL_ARG_DST, {plan.dst_desc(), engine(), out.values.data()}},
                  {DNNL_ARG_SCRATCHPAD, {plan.scratchpad_desc(), engine()}}};
    return measure::by_wall_clock([this, matmul = dnnl::matmul(plan)] {
      packed_.set_data_handle(copies_->copy(copies_->next()).data());
      matmul.execute(stream_, arguments_);
      stream_.wait();
    });
  }

 private:
  void convert(dnnl::memory from, dnnl::memory& to) {
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
  }

  void prepack(const dnnl::memory::desc& layout) {
    copies_ = std::make_unique<measure::Rotation>(layout.get_size());
    packed_ = dnnl::memory(layout, engine(), copies_->copy(0).data());
    convert({matrix(weights_.cols, weights_.rows, f32, Tag::ba), engine(), weights_.values.data()},
            packed_);
    copies_->replicate();
  }

  Matrix weights_;
  DType type_;
  dnnl::stream stream_{engine()};
  std::unique_ptr<measure::Rotation> copies_;
  std::unique_ptr<Mapping> activations_;
  dnnl::memory packed_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

std::string implementation(DType type) {
  const dnnl::matmul::primitive_desc plan = describe(64, 1024, 1024, type);
  return plan ? plan.impl_info_str() : "none";
}

std::pair<dnnl::cpu_isa, std::string> isa_of(const Instructions& held) {
  using enum dnnl::cpu_isa;
  if (has_feature(held.target, Feature::bf16_dot)) return {avx512_core_bf16, "avx512_core_bf16"};
  if (has_feature(held.target, Feature::avx512f)) {
    if (held.adds_vnni) return {avx512_core_vnni, "avx512_core_vnni"};
    return {avx512_core, "avx512_core"};
  }
  if (held.adds_vnni) return {avx2_vnni, "avx2_vnni"};
  return {avx2, "avx2"};
}

}  // namespace

std::string onednn_name(const Instructions& held) { return isa_of(held).second; }

std::string start_onednn(const Instructions& held) {
  const auto [isa, name] = isa_of(held);
  dnnl::set_max_cpu_isa(isa);
  if (dnnl::get_effective_cpu_isa() != isa)
    throw std::runtime_error(fmt::format("oneDNN could not be held to {}", name));
  const dnnl::version_t& version = *dnnl::version();
  if (version.cpu_runtime != DNNL_RUNTIME_OMP) throw std::runtime_error("oneDNN must use OpenMP");
  return fmt::format("oneDNN {}.{}.{} (f32: {}, bf16: {}, e4m3: {})", version.major, version.minor,
                     version.patch, implementation(f32), implementation(bf16),
                     implementation(e4m3));
}

std::unique_ptr<Peer> make_onednn(const Matrix& weights, DType type) {
  const std::string name = implementation(type);
  if (name == "none" || name.starts_with("ref")) return nullptr;
  return std::make_unique<OneDnnPeer>(weights, type);
}

measure::Work onednn_cache_hit(std::int64_t m, std::int64_t n, std::int64_t k) {
  return [plan = describe(m, n, k)] { const dnnl::matmul primitive(plan); };
}

}  // namespace blockjit::peers
