#pragma once

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/scale_address.hpp"

namespace blockjit::x86 {

/// Keeps `BlockFrame::scales` current, in f32, whatever the block, type and layout.
class WeightScales : StageContext {
 public:
  explicit WeightScales(const StageContext& context);

  void begin_block();
  void begin_chunk();

 private:
  [[nodiscard]] bool has_groups() const;
  void load_one_by_one();
  void load_groups(const Label& otherwise);
  void gather_groups(int groups, const RegExp& rows, const Reg64& offset);
  void widen_e8m0_group(const Ymm& group, const RegExp& entries);
  void widen_e4m3_group(const Ymm& group, const RegExp& entries);
  void store_block(const RegExp& entries, int block, const Ymm& scales);
  void aim_prefetches();
  void prefetch();
  void chunk_k_to(const Reg64& k, const Address& bytes);

  const Format& format_;
  ScaleGrid grid_;
  ScaleAddress address_;
  /// 8 if each vector of columns lies in one block of rows, else 1.
  int cols_per_scale_;
  RegExp first_scales_;  ///< A pointer for each `cols_per_scale_` columns.
  Address ahead_;        ///< What to prefetch next.
};

}  // namespace blockjit::x86
