#include "tools/peers/experts_layer.hpp"

#include <fmt/format.h>

#include "codegen/target_table.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/ops/experts/reference.hpp"
#include "runtime/ops/gemm/reference.hpp"
#include "tools/peers/owned_matrix.hpp"

namespace blockjit::peers {
namespace {

using measure::Weights;

// A peer that is this slow by both measures would take many minutes. Its one call stands for the
// row, and it sits out the layer's later rows.
constexpr double kHopelessSeconds = 0.5;
constexpr double kHopelessRatio = 8;

GemmSpec dense_spec(const ExpertsSpec& spec, std::int64_t n, std::int64_t k) {
  return {.n = n, .k = k, .a = spec.a, .b = spec.b, .out = f32};
}

std::vector<double> values_of(const TensorView& matrix) {
  const std::int64_t rows = matrix.shape()[0];
  const std::int64_t cols = matrix.shape()[1];
  return reference::read(matrix, reference::sample(rows, rows), reference::sample(cols, cols));
}

void require(const std::string& name, double error, double most) {
  if (error <= most) return;
  throw std::runtime_error(fmt::format("{} has a relative error of {:.2e}", name, error));
}

}  // namespace

ExpertsLayer::DenseGemms::DenseGemms(Runtime& runtime, const GemmSpec& spec, const Operand& stack)
    : kernel(runtime.compile(spec)),
      packed_bytes(runtime.packed_bytes(matrix_of(stack, 0).values())),
      memory(packed_bytes * stack.values().shape()[0]) {
  for (std::int64_t expert = 0; expert < stack.values().shape()[0]; ++expert) {
    const Operand plain = matrix_of(stack, expert);
    const auto place = memory.bytes().subspan(expert * packed_bytes, packed_bytes);
    weights.emplace_back(runtime.pack(plain.values(), Device::cpu(), {.memory = place}),
                         plain.scales());
  }
}

ExpertsLayer::ExpertsLayer(Runtime& runtime, const ExpertsSpec& spec, const Instructions& held,
                           int threads)
    : setting_{.runtime = runtime, .copies = measure::Copies::one, .weights = {Weights::packed}},
      gate_up_(gate_up_of(spec), setting_, 1),
      down_(down_of(spec), setting_, 2),
      weights_{.spec = spec, .gate_up = gate_up_.plain(), .down = down_.plain()},
      kernel_(runtime.compile(spec)),
      dense_{DenseGemms(runtime, dense_spec(spec, 2 * spec.inner, spec.hidden), weights_.gate_up),
             DenseGemms(runtime, dense_spec(spec, spec.hidden, spec.inner), weights_.down)} {
  add_ggml_experts(peers_, runtime, weights_, threads);
  // Each expert's variant is chosen in the call, so we cannot be kept from a VNNI that peers lack.
  const bool peers_have_vnni = held.adds_vnni || has_feature(held.target, Feature::vnni);
  if (spec.b.element() != e2m1 || (host_chip(held.target).has_vnni && !peers_have_vnni)) return;
  ExpertsSpec rounding = spec;
  rounding.a = int8_block;
  with_int8_ = std::make_unique<std::pair<QuantizeKernel, ExpertsKernel>>(
      runtime.compile(QuantizeSpec{.k = spec.hidden, .in = bf16, .out = int8_block}),
      runtime.compile(rounding));
}

measure::Work ExpertsLayer::int8_layer(ExpertsArgs args, measure::RandomRouter& router) {
  const TensorView floats = args.in.values();
  const auto rounded = std::make_shared<measure::OwnedMatrix>(
      measure::RandomMatrix{
          .format = int8_block, .rows = floats.shape()[0], .cols = floats.shape()[1]},
      5);
  args.in = rounded->operand();
  return [kernels = *with_int8_, args, floats, rounded, &router] {
    router.next();
    kernels.first({.in = floats, .out = args.in});
    kernels.second(args);
  };
}

// The reference is slow, so it checks one token of each layer. The peers then check all of them.
void ExpertsLayer::check(ExpertsArgs args, std::int64_t m) {
  if (std::exchange(is_checked_, true)) return;
  args.gate_up = weights_.gate_up;
  args.down = weights_.down;
  const ExpertsSpec& spec = weights_.spec;
  const auto actual =
      reference::read(args.out, {m - 1}, reference::sample(spec.hidden, spec.hidden));
  require("blockjit", reference::relative_error(actual, reference::experts(spec, args, {m - 1})),
          reference::tolerance(spec));
}

measure::Work ExpertsLayer::dense_gemms(const ExpertsArgs& args, measure::RandomRouter& router) {
  const ExpertsSpec& spec = weights_.spec;
  const std::int64_t m = args.out.shape()[0];
  const auto out =
      std::make_shared<Mapping>(m * std::max(2 * spec.inner, spec.hidden) * sizeof(float));
  return [this, &router, &spec, m, out, in = args.in.values().data()] {
    router.next();
    std::vector<std::int64_t> rows(spec.count);
    for (const std::int32_t id :
         std::span(static_cast<const std::int32_t*>(router.ids().data()), m * spec.top_k))
      ++rows[id];
    for (std::int64_t expert = 0; expert < spec.count; ++expert) {
      if (rows[expert] == 0) continue;
      for (const DenseGemms& gemms : dense_) {
        const GemmSpec& gemm = gemms.kernel.spec();
        gemms.kernel({.a = TensorView(in, bf16, {rows[expert], gemm.k}),
                      .b = gemms.weights[expert],
                      .out = {out->bytes().data(), f32, {rows[expert], gemm.n}}});
      }
    }
  };
}

ExpertsRow ExpertsLayer::compare(std::int64_t m, measure::Roofline& roofline,
                                 const measure::Rounds& rounds) {
  const ExpertsSpec& spec = weights_.spec;
  measure::RandomRouter router(spec, m);
  const measure::OwnedMatrix in({.format = bf16, .rows = m, .cols = spec.hidden}, 3);
  const measure::OwnedMatrix out({.format = bf16, .rows = m, .cols = spec.hidden}, 4);
  const ExpertsArgs args{.in = in.operand(),
                         .ids = router.ids(),
                         .weights = router.weights(),
                         .gate_up = gate_up_.next(Weights::packed),
                         .down = down_.next(Weights::packed),
                         .out = out.operand().values()};
  const measure::Work ours = [&] {
    router.next();
    kernel_(args);
  };
  const double first_call = measure::seconds_of(ours);
  check(args, m);
  const std::vector<double> expected = values_of(args.out);

  const OwnedMatrix peer_in(bf16, args.in);
  const OwnedMatrix peer_out(m, spec.hidden);
  std::vector timers{measure::by_wall_clock(ours),
                     measure::by_wall_clock(dense_gemms(args, router))};
  ExpertsRow row{.m = m};
  std::vector<std::size_t> interleaved;  // Indices into `row.peers`, for the timers from the third.
  for (const auto& peer : peers_) {
    ExpertsRow::Peer& entry = row.peers.emplace_back(peer->name(), peer->is_exact());
    if (hopeless_.contains(peer.get())) continue;
    std::ranges::fill(peer_out.matrix.values, std::numeric_limits<float>::quiet_NaN());
    router.restart();
    measure::Timer timer = peer->bind(peer_in.matrix, router, peer_out.matrix);
    entry.seconds = timer(1);
    const std::vector<double> actual(peer_out.matrix.values.begin(), peer_out.matrix.values.end());
    require(peer->name(), reference::relative_error(actual, expected),
            peer->is_exact() ? 0.01 : 0.03);
    if (entry.seconds > kHopelessSeconds && entry.seconds > kHopelessRatio * first_call) {
      entry.speedup = entry.seconds / first_call;
      hopeless_.insert(peer.get());
    } else {
      interleaved.push_back(row.peers.size() - 1);
      timers.push_back(std::move(timer));
    }
  }

  if (with_int8_) {
    timers.push_back(measure::by_wall_clock(int8_layer(args, router)));
    router.restart();
    timers.back()(1);
    require("blockjit with int8", reference::relative_error(values_of(args.out), expected), 0.03);
  }

  const std::vector<measure::Series> seconds = measure::interleave_timers(timers, rounds);
  if (with_int8_) row.int8_gain = measure::median_ratio(seconds[0], seconds.back());
  row.seconds = measure::median(seconds[0]);
  row.over_dense = measure::median_ratio(seconds[0], seconds[1]);
  for (std::size_t i = 0; i < interleaved.size(); ++i) {
    row.peers[interleaved[i]].seconds = measure::median(seconds[2 + i]);
    row.peers[interleaved[i]].speedup = measure::median_ratio(seconds[2 + i], seconds[0]);
  }
  const measure::Cost cost{
      .bytes = router.active_experts() * (gate_up_.matrix_bytes() + down_.matrix_bytes()),
      .flops = 6.0 * static_cast<double>(m * spec.top_k * spec.hidden * spec.inner)};
  const measure::Rounds fewer{.least = 3, .most = rounds.most, .seconds = rounds.seconds / 4};
  row.roofline = roofline.compare({timers.front()}, fewer).share_of_roofline(0, cost);
  return row;
}

}  // namespace blockjit::peers
