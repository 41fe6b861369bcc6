#pragma once

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/scale_address.hpp"

namespace blockjit::x86 {

/// Loads each chunk's weight scales into `BlockFrame::scales` as f32, from any block size, type and
/// layout.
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
  /// 8 if every 8 columns of the output share their scales, and otherwise 1.
  int cols_per_scale_;
  RegExp first_scales_;  ///< For every `cols_per_scale_` columns, where their row of scales starts.
  Address ahead_;        ///< What to prefetch next.
};

}  // namespace blockjit::x86
