// The kernel of rmsnorm_fp8.hpp, for GPUs. Each row has a thread block, which reads it twice. First
// all of its threads sum the squares. Then each warp normalizes and quantizes one scale block at a
// time. Neighbouring lanes always read neighbouring elements, so the loads are coalesced.

#include "rmsnorm_fp8.hpp"

#include <blockjit/templates/scales.hpp>

// `blockjit tune` finds the best of these for each range of M.
#pragma blockjit sweep int Threads = 256, 128, 512
#pragma blockjit grid M
#pragma blockjit threads Threads

// The number of threads changes the order of the sum, so the last bit of the gain can differ. Then
// an element that lies near a tie may round to the next code.
#pragma blockjit tolerance 0.02

namespace bj = blockjit;

constexpr int kLanes = 32;
constexpr int kWarps = Threads / kLanes;
static_assert(Threads % kLanes == 0, "the shuffles need whole warps");

/// Combines a value from each lane of the warp, and gives every lane the result.
template <typename Combine>
__device__ float reduce_warp(float value, Combine combine) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

/// Every thread of the block must call this, and each gets the same result.
__device__ float mean_square(const bj::Item<In>* row) {
  float squares = 0;
  for (int k = threadIdx.x; k < K; k += Threads) {
    const float x = bj::load<In>(row, k);
    squares += x * x;
  }
  squares = reduce_warp(squares, [](float a, float b) { return a + b; });

  // A shuffle cannot reach another warp, so the warps' sums meet in shared memory.
  __shared__ float warp_sums[kWarps];
  if (threadIdx.x % kLanes == 0) warp_sums[threadIdx.x / kLanes] = squares;
  __syncthreads();
  float total = 0;
  for (const float sum : warp_sums) total += sum;
  return total / K;
}

extern "C" __global__ void __launch_bounds__(Threads) rmsnorm_fp8(Args args) {
  const long row = blockIdx.x;
  const int warp = threadIdx.x / kLanes;
  const int lane = threadIdx.x % kLanes;

  const bj::Item<In>* const x = args.x.row(row);
  const float gain = 1 / sqrtf(mean_square(x) + args.eps);
  const auto normalized = [&](int k) {
    return bj::load<In>(x, k) * gain * bj::load<In>(args.weight.data, k);
  };

  // Two 4-bit codes share a byte, so one lane must write both.
  constexpr int kPerLane = bj::bits_of(Out::kElement) == 4 ? 2 : 1;
  for (int start = warp * kBlock; start < K; start += kWarps * kBlock) {
    float amax = 0;
    for (int k = lane; k < kBlock; k += kLanes)
      amax = bj::larger_magnitude(amax, normalized(start + k));
    amax = reduce_warp(amax, [](float a, float b) { return bj::larger_magnitude(a, b); });

    const bj::BlockScale<Out> scale(amax);
    if (lane == 0) bj::store_scale(args.out, row, start, scale);
    for (int first = lane * kPerLane; first < kBlock; first += kLanes * kPerLane) {
      for (int k = start + first; k < start + first + kPerLane; ++k)
        bj::store<Out::kElement>(args.out.row(row), k, scale.code(normalized(k)));
    }
  }
  bj::clear_scale_padding(args.out, row * Threads + threadIdx.x, args.M * Threads);
}
