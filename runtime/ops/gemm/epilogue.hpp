#pragma once

#include "runtime/ops/gemm/grouped.hpp"

namespace blockjit {

/// Takes a pass's f32 sums through the gate and the quantizer, a row at a time.
///
/// It is a stage of its own, since the columns that one output needs come from several tasks of the
/// GEMM: gate's and up's are n / 2 apart, and a block of scales is wider than a tile.
class RowEpilogue {
 public:
  /// `kernel` is that of the composite spec, whose first GEMM is `spec`.
  RowEpilogue(const Kernel::State& kernel, const GemmSpec& spec,
              const ViewCheck::Stack& encode_scales);

  /// Zeroes the padding of swizzled scales, for an output of `m` rows. It must come before `run`.
  void clear_padding(const PassMatrix& out, std::int64_t m) const;

  void run(const GroupPass& pass, const RawMatrix& sums, const PassMatrix& out,
           Executor& executor) const;

 private:
  void finish_row(const GroupRows& group, std::int64_t row, const RawMatrix& sums,
                  const PassMatrix& out) const;

  CpuStage gate_;
  CpuStage clear_;
  CpuStage quantize_;
  ViewCheck::Stack encode_scales_;
};

}  // namespace blockjit
