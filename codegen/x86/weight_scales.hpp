#pragma once

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/scale_address.hpp"

namespace blockjit::x86 {

/// Keeps `BlockFrame::scales` current: one f32 a column, whatever the block, type and layout.
class WeightScales : StageContext {
 public:
  explicit WeightScales(const StageContext& context);

  void begin_block();
  void begin_chunk();

 private:
  void load_one_by_one();
  void load_from_groups(const Label& otherwise);
  RegExp scale_of(int col);
  void store_scales(int col, const Ymm& scales);

  const Format& format_;
  ScaleAddress address_;
  /// 8 if each vector of columns lies in one block of rows, else 1.
  int cols_per_scale_;
  RegExp first_scales_;  ///< A pointer for each `cols_per_scale_` columns.
};

}  // namespace blockjit::x86
