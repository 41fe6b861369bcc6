#pragma once

#include <optional>
#include <string>

#include "tests/support/gemm_case.hpp"

namespace blockjit::test {

/// How a call's outputs lie, and where it runs.
struct CastOptions {
  /// For NVFP4. Quantize computes its own if there is none.
  std::optional<float> global_scale{};
  bool divides = false;                 ///< Whether dequantize takes it as the encode scale.
  std::optional<float> static_scale{};  ///< For FP8.
  Spacing out = Spacing::dense;
  Flush flush = Flush::end;
  Executor* executor = &Executor::this_thread();
};

// Each of these runs its op in every place, into dirty and guarded memory. Every byte, in the
// outputs and between their elements, must be the reference's.

testing::AssertionResult quantizes_right(const QuantizeSpec& spec, const GuardedMatrix& in,
                                         const CastOptions& options = {});
testing::AssertionResult dequantizes_right(const DequantizeSpec& spec, const TestOperand& in,
                                           const CastOptions& options = {});
testing::AssertionResult relayouts_right(const RelayoutSpec& spec, const TestOperand& in,
                                         const CastOptions& options = {});

/// Bell-shaped rows, each of its own size, within `octaves` of 1.
GuardedMatrix bell_rows(DType type, std::int64_t rows, std::int64_t cols, int octaves = 6,
                        Spacing spacing = Spacing::dense, Flush flush = Flush::end);

}  // namespace blockjit::test
