// The kernel of rmsnorm_fp8.hpp, for CPUs. It reads a row from memory once, for its mean square,
// and then again from the cache, one block at a time. The normalized values are never written out.

#include "rmsnorm_fp8.hpp"

#include <cmath>

#include <blockjit/templates/vectors.hpp>

// `blockjit tune` finds the best of these for each range of M.
#pragma blockjit sweep int Rows = 4, 1, 16
#pragma blockjit tasks ceil_div(M, Rows)

namespace bj = blockjit;

float mean_square(const bj::Item<In>* row) {
  bj::Floats squares = 0;
  for (long k = 0; k < K; k += bj::kVectorLength) {
    const bj::Floats x = bj::load_vector<In>(row, k);
    squares += x * x;
  }
  return bj::sum(squares) / K;
}

void rmsnorm_fp8(const Args& args, long task) {
  for (long row = task * Rows; row < bj::least(task * Rows + Rows, args.M); ++row) {
    const bj::Item<In>* const x = args.x.row(row);
    const float gain = 1 / std::sqrt(mean_square(x) + args.eps);
    const auto normalized = [&](long k) {
      return bj::load_vector<In>(x, k) * gain * bj::load_vector<In>(args.weight.data, k);
    };

    for (long start = 0; start < K; start += kBlock) {
      bj::Floats amax = 0;
      for (long k = start; k < start + kBlock; k += bj::kVectorLength)
        amax = bj::larger_magnitude(amax, normalized(k));

      const bj::BlockScale<Out> scale(bj::largest_magnitude(amax));
      bj::store_scale(args.out, row, start, scale);
      for (long k = start; k < start + kBlock; k += bj::kVectorLength)
        bj::store_codes(args.out.row(row), k, normalized(k), scale);
    }
  }
  bj::clear_scale_padding(args.out, task, args.tasks);
}
