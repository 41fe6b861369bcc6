#pragma once

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/scale_address.hpp"

namespace blockjit::x86 {

/// Loads each chunk's weight scales into `BlockFrame::scales` as f32, from any block size, type and
/// layout, and points `BlockFrame::chunk_scales` at them.
class WeightScales : StageContext {
 public:
  explicit WeightScales(const StageContext& context);

  void begin_block();
  void begin_chunk();

 private:
  void load_one_by_one();
  void load_groups(const Label& done);
  void aim_prefetches();
  void prefetch();
  void chunk_k_to(const Reg64& k, const Address& bytes);

  const Format& format_;
  ScaleGrid grid_;
  ScaleAddress address_;
  /// 8 if every 8 columns of the output share their scales, and otherwise 1.
  int cols_per_scale_;
  RegExp first_scales_;  ///< For every `cols_per_scale_` columns, where their row of scales starts.
  Address loaded_end_;   ///< The place along a row up to which the frame has scales already.
  Address ahead_;        ///< What to prefetch next.
};

}  // namespace blockjit::x86
