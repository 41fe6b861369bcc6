#pragma once

#include <algorithm>

#include "runtime/base/posix.hpp"
#include "runtime/ops/gemm/reference.hpp"
#include "tools/peers/peer.hpp"

namespace blockjit::peers {

/// An f32 matrix in the same kind of memory as ours.
struct OwnedMatrix {
  Mapping memory;
  Matrix matrix;

  OwnedMatrix(std::int64_t rows, std::int64_t cols)
      : memory(rows * cols * sizeof(float)),
        matrix{.values = std::span(reinterpret_cast<float*>(memory.bytes().data()), rows * cols),
               .rows = rows,
               .cols = cols} {}

  OwnedMatrix(const Format& format, const Operand& source)
      : OwnedMatrix(source.values().shape()[0], source.values().shape()[1]) {
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      std::ranges::copy(reference::dequantize_row(format, source, row),
                        &matrix.values[row * matrix.cols]);
    }
  }
};

}  // namespace blockjit::peers
