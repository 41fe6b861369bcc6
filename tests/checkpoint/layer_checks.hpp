#pragma once

#include <optional>
#include <string>

#include "tests/checkpoint/fixture.hpp"

namespace blockjit::test {

/// Of a matrix whose elements are whole bytes or wider. FP4's bytes move as they are.
RawTensor transposed(const RawTensor& matrix);
RawTensor swapped_nibbles(RawTensor codes);
/// One-byte scales in cuBLAS's tiles of 128x4, as a padded matrix.
RawTensor swizzled(const RawTensor& scales);
/// The rows of several matrices, one after another.
RawTensor joined_rows(const std::vector<RawTensor>& matrices);
/// ComfyUI's marker.
RawTensor text_tensor(const std::string& text);
RawTensors with(RawTensors tensors, const RawTensors& more);

/// Holds `convert`, `Checkpoint` and `model_specs` to one answer.
class LayerChecks : public Conversion {
 protected:
  /// The checkpoint's one layer, "x", must be this weight, and no other tensor may be left.
  void expect_layer(const Weight& weight, const DequantizeArgs& global = {}) const;

  /// Both ways of reading a matrix must give a `Linear` these f32 values, and its kernels must be
  /// among those of the model.
  void expect_matrix(const std::string& layer, std::optional<std::int64_t> expert,
                     const GuardedMatrix& plain, double bias = 0) const;

  static constexpr const char* kBlocks128 =
      R"({"quant_method": "fp8", "weight_block_size": [128, 128]})";
  static constexpr ErrorCode kBadFile = ErrorCode::bad_file;
  static constexpr ErrorCode kUnsupported = ErrorCode::unsupported;

  static constexpr float kDecodeScale = 0.0123F;
  const DequantizeArgs decoded{.decode_scale = {&kDecodeScale, f32, {}}};
};

}  // namespace blockjit::test
