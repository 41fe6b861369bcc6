#include "tools/cublaslt/gpu_peer.hpp"

#include "codegen/fail.hpp"
#include "runtime/cuda/gpu.hpp"

namespace blockjit::measure {
namespace {

/// It refuses what cannot run, before any time is spent on making weights.
GemmSpec spec_of(const GemmSpec& ours, PeerFormat format, Device device) {
  need_cublaslt();
  GemmSpec spec{.n = ours.n, .k = ours.k, .a = bf16, .b = bf16, .out = bf16};
  if (format == PeerFormat::bf16) return spec;
  if (cuda::find_gpu(device).sm < 90) fail(ErrorCode::unsupported, "it needs sm_90");
  if (ceil_div(spec.k, 128) % 4 != 0) {
    fail(ErrorCode::unsupported, "it reads scales in fours, and k={} does not give whole fours",
         spec.k);
  }
  spec.a = Format::parse("e4m3:1x128:colmajor");
  spec.b = Format::parse("e4m3:128x128");
  return spec;
}

/// Its first suggestion is often not its best.
Contender fastest_of(GpuStream& gpu, const std::vector<Contender>& algorithms) {
  // A graph cannot capture what a first call loads.
  for (const Contender& algorithm : algorithms) algorithm.queue();
  const std::vector<Series> seconds = interleave_graphs(gpu, algorithms, {.least = 3, .most = 3});
  return algorithms[std::ranges::min_element(seconds, {}, median) - seconds.begin()];
}

}  // namespace

GpuPeer::GpuPeer(const Runtime& runtime, GpuStream& gpu, const GemmSpec& ours, PeerFormat format)
    : gpu_(gpu),
      spec_(spec_of(ours, format, gpu.device())),
      weights_(runtime, spec_, Copies::many, &gpu) {}

Entrant GpuPeer::enter(const std::string& name, std::int64_t m) {
  // Each column of the activations' scales must start on 16 bytes.
  const std::int64_t rows = spec_.a.scaled() ? round_up(m, 4) : m;
  const auto problem = std::make_shared<GemmBatch>(spec_, rows, weights_);
  std::vector<Contender> algorithms;
  for (const GemmCall& call : cublaslt_gemms(gpu_, problem->next_args(Weights::in_place))) {
    algorithms.push_back(
        {[problem, call] { call(problem->next_args(Weights::in_place)); }, weights_.copies()});
  }
  const Work queue = fastest_of(gpu_, algorithms).queue;
  const double error = problem->error_after(queue);
  const double most = tensor_core_tolerance(spec_.out);
  if (error <= most) return {name, error, {queue, weights_.copies()}};
  fail(ErrorCode::unsupported, "at M={} its relative error is {:.2e}, over {:.2e}", m, error, most);
}

}  // namespace blockjit::measure
