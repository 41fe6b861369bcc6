#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <blockjit/checkpoint.hpp>

#include "models/checkpoint/families.hpp"
#include "models/checkpoint/shards.hpp"

namespace blockjit::checkpoint {

using Shape = std::vector<std::int64_t>;

/// How a matrix's bytes in the file differ from the form that kernels take. In that form the codes
/// are [n,k], FP4's even element is the low nibble, and the scales are a row-major grid.
struct Arrangement {
  /// The codes are [k,n], or in FP4 the bytes [k/2,n], and the grid is transposed with them.
  bool transposed = false;
  bool swapped_nibbles = false;
  bool swizzled_scales = false;
  /// Unless it is 0, the rows are in slices of this many that were each quantized alone, in blocks
  /// `stored_block_rows` high. The layer's format then has blocks whose height divides both.
  std::int64_t slice_rows = 0;
  std::int64_t stored_block_rows = 0;

  [[nodiscard]] bool moves_codes() const { return transposed || swapped_nibbles; }
  [[nodiscard]] bool moves_scales() const {
    return transposed || swizzled_scales || slice_rows != 0;
  }
};

/// A weight and the tensors that go with it, whose shapes all agree.
struct StoredLayer {
  const Family* family = nullptr;
  Format format{};
  Shape shape{};  ///< In elements: [n,k] after the extents of any stack. Unscaled FP8 has any rank.
  Arrangement arrangement{};
  /// Whether the file says that the blocks run along the matrices' outputs. They dequantize, but
  /// no GEMM takes them.
  bool has_crosswise_blocks = false;
  const StoredTensor* codes = nullptr;
  const StoredTensor* scales = nullptr;  ///< Null if it is not quantized, or if it takes 1.0.
  const StoredTensor* global_scale = nullptr;
  const StoredTensor* input_scale = nullptr;  ///< Null unless it is in use, and one float a matrix.
  const StoredTensor* bias = nullptr;
  /// Every tensor that dequantizing does away with.
  std::vector<const StoredTensor*> parts{};

  [[nodiscard]] std::int64_t n() const { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }
  [[nodiscard]] std::int64_t k() const { return shape.empty() ? 1 : shape.back(); }
  [[nodiscard]] bool is_stack() const { return shape.size() > 2; }
  [[nodiscard]] std::int64_t matrices() const;
  /// Whether the weight is [k,n] when it is not quantized.
  [[nodiscard]] bool is_plain_transposed() const {
    return arrangement.transposed || family->is_gpt_oss;
  }
  /// The extents of the stack, and then these.
  [[nodiscard]] Shape stacked(std::initializer_list<std::int64_t> extents) const;
  /// In bytes from the start of their tensors.
  [[nodiscard]] std::int64_t codes_offset(std::int64_t matrix) const;
  [[nodiscard]] std::int64_t scales_offset(std::int64_t matrix) const;

  /// Changes which side of the file's matrices is taken for k.
  void transpose();

  /// Throws `unsupported` if it `has_crosswise_blocks`.
  void check_multiplies() const;
  [[nodiscard]] Checkpoint::Layer summary(const std::string& name) const;
};

using StoredLayers = std::map<std::string, StoredLayer, std::less<>>;

}  // namespace blockjit::checkpoint
