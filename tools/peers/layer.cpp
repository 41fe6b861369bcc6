#include "tools/peers/layer.hpp"

#include <fmt/format.h>

#include <deque>
#include <limits>

#include "runtime/cpu/host.hpp"

namespace blockjit::peers {
namespace {

using measure::Weights;

// A peer whose call is this long, and this many times the fastest peer's, cannot be the fastest. It
// is timed only once.
constexpr double kLongSeconds = 0.02;
constexpr double kSlowRatio = 2.5;
// One that is this slow by both measures also sits out the layer's later rows.
constexpr double kHopelessSeconds = 0.3;
constexpr double kHopelessRatio = 5;

/// `packed` is the index of our times with packed weights. Those in place come just before.
Outcome outcome_of(const measure::Comparison& result, std::size_t peers, std::size_t packed,
                   const measure::Cost& cost) {
  const measure::Series& ours = result.seconds[packed];
  double speedup = std::numeric_limits<double>::infinity();
  for (std::size_t peer = 0; peer < peers; ++peer)
    speedup = std::min(speedup, measure::median_ratio(result.seconds[peer], ours));
  return {.seconds = measure::median(ours),
          .speedup = speedup,
          .roofline = result.share_of_roofline(packed, cost),
          .in_place = measure::median_ratio(ours, result.seconds[packed - 1])};
}

}  // namespace

Layer::Layer(Runtime& runtime, const GemmSpec& spec, const Instructions& held, int threads)
    : runtime_(runtime),
      spec_(spec),
      held_(held),
      weights_(runtime, spec),
      dequantized_(spec.b, weights()) {
  if (spec.b == nvfp4) {
    add(make_ggml_nvfp4(weights(), threads));
  } else if (spec.b == mxfp4) {
    add(make_ggml_mxfp4(weights(), threads));
    add(make_ggml_mxfp4_repacked(weights(), threads));
  } else {
    if (spec.b.scaled()) add(make_ggml_q8_0(dequantized_.matrix, threads));
    add(make_ggml_bf16(dequantized_.matrix, threads));
  }
  for (const DType type : {f32, bf16}) add(make_onednn(dequantized_.matrix, type));
  if (spec.b.scaled()) add(make_onednn(dequantized_.matrix, e4m3));
}

void Layer::add(std::unique_ptr<Peer> peer) {
  if (peer) peers_.push_back(std::move(peer));
}

std::vector<Layer::Mode> Layer::modes() const {
  if (!spec_.b.scaled()) return {{"W16A16", bf16}};
  if (spec_.b.element() == e4m3) return {{"W8A16", bf16}, {"W8A8", fp8_block(1, 128)}};
  return {{"W4A16", bf16}, {"W4A8", int8_block, true}, {"W4A4", spec_.b, true}};
}

// The planner would use any VNNI that this CPU has.
GemmKernel Layer::kernel_for(const Mode& mode, std::int64_t m) {
  GemmSpec spec = spec_;
  spec.a = mode.activations;
  spec.m = m;
  Chip chip = host_chip(held_.target);
  chip.has_vnni = held_.adds_vnni;
  const Plan plan = make_plan(spec, held_.target, chip);
  spec.variant = plan.variants[plan.buckets.front().variant].name;
  return runtime_.compile(spec);
}

std::vector<std::pair<std::size_t, measure::Timer>> Layer::enter_peers(
    Row& row, const Matrix& a, const Matrix& out, const measure::GemmBatch& problem) {
  std::vector<std::pair<std::size_t, measure::Timer>> timers;
  double fastest = std::numeric_limits<double>::infinity();
  for (const auto& peer : peers_) {
    PeerTime& entry = row.peers.emplace_back(peer->name());
    if (hopeless_.contains(peer.get())) continue;
    std::ranges::fill(out.values, std::numeric_limits<float>::quiet_NaN());
    measure::Timer timer = peer->bind(a, out);
    entry.seconds = timer(1);
    const double error = problem.error_of({out.values.data(), f32, {out.rows, out.cols}});
    if (!(error <= peer->tolerance()))
      throw std::runtime_error(fmt::format("{} has a relative error of {:.2e}", entry.name, error));
    // A first call may also have touched new memory, or made kernels.
    if (entry.seconds < kHopelessSeconds) entry.seconds = std::min(entry.seconds, timer(1));
    fastest = std::min(fastest, entry.seconds);
    timers.emplace_back(row.peers.size() - 1, std::move(timer));
  }
  std::erase_if(timers, [&](const auto& timer) {
    const double seconds = row.peers[timer.first].seconds;
    if (seconds > kHopelessSeconds && seconds > kHopelessRatio * fastest)
      hopeless_.insert(peers_[timer.first].get());
    return seconds > kLongSeconds && seconds > kSlowRatio * fastest;
  });
  return timers;
}

Row Layer::compare(std::int64_t m, measure::Roofline& roofline, const measure::Rounds& rounds) {
  const std::vector<Mode> ours = modes();
  std::deque<measure::GemmBatch> problems;
  std::vector<measure::Timer> own_timers;
  for (const Mode& mode : ours) {
    const GemmKernel kernel = kernel_for(mode, m);
    std::optional<QuantizeKernel> quantizer;
    if (mode.quantizes)
      quantizer = runtime_.compile(QuantizeSpec{.k = spec_.k, .in = bf16, .out = mode.activations});
    measure::GemmBatch& problem = problems.emplace_back(kernel.spec(), m, weights_, quantizer);
    for (const Weights weights : {Weights::in_place, Weights::packed}) {
      problem.check(kernel, weights);
      own_timers.push_back(
          measure::by_wall_clock([&problem, kernel, weights] { problem.run(kernel, weights); }));
    }
  }

  Row row{.n = spec_.n, .k = spec_.k, .m = m};
  const OwnedMatrix a(spec_.a, problems.front().activations());
  const OwnedMatrix out(m, spec_.n);
  const auto entered = enter_peers(row, a.matrix, out.matrix, problems.front());
  std::vector<measure::Timer> timers(entered.size());
  std::ranges::transform(entered, timers.begin(), [](const auto& peer) { return peer.second; });
  timers.insert(timers.end(), own_timers.begin(), own_timers.end());
  const measure::Comparison result = roofline.compare(timers, rounds);

  for (std::size_t i = 0; i < entered.size(); ++i)
    row.peers[entered[i].first].seconds = measure::median(result.seconds[i]);
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const std::size_t packed = entered.size() + 2 * i + 1;
    row.ours.push_back(outcome_of(result, entered.size(), packed, problems[i].cost()));
    row.ours.back().mode = ours[i].name;
  }
  row.bytes_per_second = measure::median(result.bytes_per_second);
  row.flops_per_second = measure::median(result.flops_per_second);
  const auto packed_codes = static_cast<double>(runtime_.packed_bytes(weights().values()));
  const auto codes = static_cast<double>(bytes_of(spec_.b.element(), spec_.n * spec_.k));
  row.packed_memory = 1 + (packed_codes - codes) / static_cast<double>(weights_.bytes());
  return row;
}

}  // namespace blockjit::peers
