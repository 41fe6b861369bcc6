#pragma once

#include <memory>
#include <optional>

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/multiplier.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {

/// Multiplies the current panel and chunk by every row of a block, one register tile at a time.
///
/// A tile's sums start from zero in each span, so the scales are applied once a span and not to
/// every weight. The weights are decoded once, and kept in L1 if there are further tiles. Where its
/// registers allow, the first tile decodes as it goes, on the units that its multiplies leave idle.
class TileEmitter : StageContext {
 public:
  TileEmitter(const StageContext& context, WeightSource& source);

  void begin_task() { multiplier_->begin_task(); }
  void end_task() { multiplier_->end_task(); }

  /// `records` holds the address of the chunk's first record, and `bytes` the size of them all.
  void emit(const Address& records, const Address& bytes);

 private:
  void decode_chunk();
  void decoding_tile();
  void decoded_tile();
  void next_tile();

  void along_k(const Emit& step);
  void span(const Emit& step);
  void add_scaled_sums();
  void add_to_total(int row, int strip, const std::optional<Vector>& factor,
                    const Operand* first_factor = nullptr);
  [[nodiscard]] Address total(int row, int strip) const;
  void each_held_total(const std::function<void(const Vector&, const Address&)>& move);

  void start_step(int k);
  void end_step();

  WeightSource& source_;
  std::unique_ptr<Multiplier> multiplier_;
  int step_bytes_;
  RegExp decoded_;
  Address tile_records_;
  Address span_records_;
  Address span_scales_;
};

}  // namespace blockjit::x86
