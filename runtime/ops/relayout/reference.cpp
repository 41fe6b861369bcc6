#include "runtime/ops/relayout/reference.hpp"

#include "runtime/reference/tensors.hpp"

namespace blockjit::reference {

void relayout(const RelayoutSpec& spec, const RelayoutArgs& args, std::int64_t m,
              std::int64_t matrices) {
  const Grid from{.format = spec.in, .scales = args.in, .k = spec.k};
  const Grid to{.format = spec.out, .scales = args.out, .k = spec.k};
  zero_padding(to, m, matrices);
  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (std::int64_t r = 0; r < from.rows(m); ++r) {
      for (std::int64_t c = 0; c < from.cols(); ++c) {
        put(args.out, to.start(matrix, m) + to.offset(r, c),
            bits_at(args.in, from.start(matrix, m) + from.offset(r, c)));
      }
    }
  }
}

}  // namespace blockjit::reference
