#include "runtime/reference/scale_grid.hpp"

namespace blockjit::reference {

std::int64_t swizzled_offset(ScaleLayout layout, std::int64_t r, std::int64_t c,
                             std::int64_t cols) {
  const std::int64_t padded = (cols + 3) / 4 * 4;
  if (layout == ScaleLayout::swizzled8x4) {
    return r / 8 * 8 * padded + c / 4 * 32 + r % 8 * 4 + c % 4;
  }
  return r / 128 * 128 * padded + c / 4 * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4;
}

bool Grid::swizzled() const {
  return format.layout() == ScaleLayout::swizzled || format.layout() == ScaleLayout::swizzled8x4;
}

std::int64_t Grid::padded_size(std::int64_t m) const {
  const std::int64_t tile = format.layout() == ScaleLayout::swizzled ? 128 : 8;
  return (rows(m) + tile - 1) / tile * tile * ((cols() + 3) / 4 * 4);
}

std::int64_t Grid::offset(std::int64_t r, std::int64_t c) const {
  if (swizzled()) return swizzled_offset(format.layout(), r, c, cols());
  const Dims& strides = scales.strides();
  if (strides.size() < 2) return strides.size() == 0 ? 0 : r * strides[0];
  return r * strides[strides.size() - 2] + c * strides[strides.size() - 1];
}

std::int64_t Grid::start(std::int64_t matrix, std::int64_t m) const {
  return matrix * (swizzled() ? padded_size(m) : scales.strides()[0]);
}

}  // namespace blockjit::reference
