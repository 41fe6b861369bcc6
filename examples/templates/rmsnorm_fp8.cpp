// The kernel of rmsnorm_fp8.hpp, for CPUs. It reads a row from memory once, to measure it, and then
// again from the cache, to encode it. The normalized values are never written out.

#include "rmsnorm_fp8.hpp"

#include <cmath>

#include <blockjit/templates/vectors.hpp>

// `blockjit tune` finds the best of these for each range of M.
#pragma blockjit sweep int Rows = 4, 1, 16
#pragma blockjit tasks ceil_div(M, Rows)

namespace bj = blockjit;

constexpr long kBlocks = K / kBlock;
static_assert(kBlocks <= 8192, "a task keeps a float for each block on its stack");

void normalize_row(const Args& args, long row) {
  const bj::Item<In>* const x = args.x.row(row);
  const bj::Item<In>* const weight = args.weight.data;

  // A row has one gain, so the blocks can be measured before it is known.
  float amaxes[kBlocks];
  bj::Floats squares = 0;
  for (long block = 0; block < kBlocks; ++block) {
    bj::Floats amax = 0;
    for (long k = block * kBlock; k < (block + 1) * kBlock; k += bj::kVectorLength) {
      const bj::Floats values = bj::load_vector<In>(x, k);
      squares += values * values;
      amax = bj::larger_magnitude(amax, values * bj::load_vector<In>(weight, k));
    }
    amaxes[block] = bj::largest_magnitude(amax);
  }
  const float gain = 1 / std::sqrt(bj::sum(squares) / K + args.eps);

  auto* const codes = args.out.row(row);
  // Encoding leaves the memory idle, so the next row is fetched meanwhile.
  const bj::Item<In>* const next = args.x.row(bj::least(row + 1, args.M - 1));
  for (long block = 0; block < kBlocks; ++block) {
    const bj::BlockScale<Out> scale(amaxes[block] * gain);
    bj::store_scale(args.out, row, block * kBlock, scale);
    for (long k = block * kBlock; k < (block + 1) * kBlock; k += bj::kVectorLength) {
      __builtin_prefetch(next + k);
      const bj::Floats weighted = bj::load_vector<In>(x, k) * bj::load_vector<In>(weight, k);
      bj::store_codes(codes, k, weighted * gain, scale);
    }
  }
}

void rmsnorm_fp8(const Args& args, long task) {
  for (long row = task * Rows; row < bj::least(task * Rows + Rows, args.M); ++row)
    normalize_row(args, row);
  bj::clear_scale_padding(args.out, task, args.tasks);
}
