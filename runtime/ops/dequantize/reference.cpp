#include "runtime/ops/dequantize/reference.hpp"

#include "runtime/reference/tensors.hpp"

namespace blockjit::reference {

void dequantize(const DequantizeSpec& spec, const DequantizeArgs& args) {
  const TensorView& codes = args.in.values();
  const Grid grid{.format = spec.in, .scales = args.in.scales(), .k = spec.k};
  for (std::int64_t r = 0; r < grid.rows(codes.shape()[0]); ++r) {
    for (std::int64_t c = 0; c < grid.cols(); ++c) {
      float scale = value_at(grid.scales, grid.offset(r, c));
      if (args.decode_scale) scale *= value_at(args.decode_scale, 0);
      if (args.encode_scale) scale /= value_at(args.encode_scale, 0);
      each_element(spec.in, codes.shape(), r, c, [&](std::int64_t row, std::int64_t col) {
        const float product = value_at(codes, offset_of(codes, row, col)) * scale;
        put(args.out, offset_of(args.out, row, col), encode(spec.out, product));
      });
    }
  }
}

}  // namespace blockjit::reference
