#include "tools/peers/layer.hpp"

#include <fmt/format.h>

#include <limits>

namespace blockjit::peers {

namespace {

using measure::Weights;

GemmSpec with_quantized_activations(GemmSpec spec) {
  spec.a = spec.b.element() == e2m1 ? spec.b : fp8_block(1, 128);
  return spec;
}

measure::Work checked(Peer& peer, const Matrix& a, const Matrix& out,
                      const measure::GemmBatch& problem) {
  std::ranges::fill(out.values, std::numeric_limits<float>::quiet_NaN());
  measure::Work call = peer.bind(a, out);
  call();
  const double error = problem.error_of(TensorView(out.values.data(), f32, {out.rows, out.cols}));
  if (error <= peer.tolerance()) return call;
  throw std::runtime_error(fmt::format("{} has a relative error of {:.2e}", peer.name(), error));
}

}  // namespace

Layer::Layer(Runtime& runtime, const GemmSpec& spec, int threads)
    : kernels_{runtime.compile(spec), runtime.compile(with_quantized_activations(spec))},
      weights_(runtime, spec) {
  const Operand plain = weights_.plain();
  const auto packed_codes = static_cast<double>(runtime.packed_bytes(plain.values()));
  const auto codes = static_cast<double>(bytes_of(spec.b.element(), spec.n * spec.k));
  packed_memory_ = 1 + (packed_codes - codes) / static_cast<double>(weights_.bytes());

  if (spec.b.element() == e2m1) {
    quantizer_ = runtime.compile(QuantizeSpec{.k = spec.k, .in = spec.a.element(), .out = spec.b});
  }
  const bool with_onednn = spec.b.element() == e4m3 || runtime.target() != Target("avx2");
  if (with_onednn) dequantized_ = std::make_unique<OwnedMatrix>(spec.b, plain);
  if (spec.b == nvfp4) {
    peers_.push_back(make_ggml_nvfp4(plain, threads));
  } else if (spec.b == mxfp4) {
    peers_.push_back(make_ggml_mxfp4(plain, threads));
    peers_.push_back(make_ggml_mxfp4_repacked(plain, threads));
  } else {
    peers_.push_back(make_ggml_q8_0(dequantized_->matrix, threads));
    peers_.push_back(make_ggml_bf16(dequantized_->matrix, threads));
  }
  for (const DType type : {f32, bf16, e4m3}) {
    if (auto peer = with_onednn ? make_onednn(dequantized_->matrix, type) : nullptr)
      peers_.push_back(std::move(peer));
  }
}

std::vector<std::string> Layer::peer_names() const {
  std::vector<std::string> names(peers_.size());
  std::ranges::transform(peers_, names.begin(), &Peer::name);
  return names;
}

Row Layer::compare(std::int64_t m, measure::Roofline& roofline, const measure::Rounds& rounds) {
  std::array problems{measure::GemmBatch(kernels_[0].spec(), m, weights_),
                      measure::GemmBatch(kernels_[1].spec(), m, weights_, quantizer_)};
  const OwnedMatrix a(spec().a, problems[0].activations());
  const OwnedMatrix out(m, spec().n);

  std::vector<measure::Work> contenders;
  contenders.reserve(peers_.size() + kernels_.size() * 2);
  for (const auto& peer : peers_)
    contenders.push_back(checked(*peer, a.matrix, out.matrix, problems[0]));
  for (std::size_t mode = 0; mode < kernels_.size(); ++mode) {
    for (const Weights weights : {Weights::in_place, Weights::packed}) {
      problems[mode].check(kernels_[mode], weights);
      contenders.emplace_back([&, mode, weights] { problems[mode].run(kernels_[mode], weights); });
    }
  }
  const measure::Comparison result = roofline.compare(contenders, rounds);

  Row row{.n = spec().n,
          .k = spec().k,
          .m = m,
          .peer_seconds = {},
          .ours = {},
          .bytes_per_second = measure::median(result.bytes_per_second),
          .flops_per_second = measure::median(result.flops_per_second),
          .packed_memory = packed_memory_};
  for (std::size_t peer = 0; peer < peers_.size(); ++peer)
    row.peer_seconds.push_back(measure::median(result.seconds[peer]));
  for (std::size_t mode = 0; mode < kernels_.size(); ++mode) {
    row.ours[mode] = outcome(result, peers_.size() + 2 * mode, problems[mode].cost());
  }
  return row;
}

Outcome Layer::outcome(const measure::Comparison& result, std::size_t in_place,
                       const measure::Cost& cost) const {
  const measure::Series& packed = result.seconds[in_place + 1];
  double speedup = std::numeric_limits<double>::infinity();
  for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
    speedup = std::min(speedup, measure::median_ratio(result.seconds[peer], packed));
  }
  return {.seconds = measure::median(packed),
          .speedup = speedup,
          .roofline = result.share_of_roofline(in_place + 1, cost),
          .in_place = measure::median_ratio(packed, result.seconds[in_place])};
}

}  // namespace blockjit::peers
