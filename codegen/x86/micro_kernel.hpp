#pragma once

#include <memory>
#include <optional>

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/multiplier.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {

/// The *micro-kernel*. It multiplies the current panel and chunk by every row of a block, one
/// register tile at a time.
///
/// A register tile's partial sums start from zero in each K block, so scales are applied once for
/// each K block, and not to every weight. The weights are decoded once, and kept in L1 if there are
/// further tiles. Where its registers allow, the first tile decodes as it goes, on the units that
/// its multiplies leave idle.
class MicroKernel : StageContext {
 public:
  MicroKernel(const StageContext& context, WeightSource& source);

  void begin_task() { multiplier_->begin_task(); }
  void end_task() { multiplier_->end_task(); }

  /// `activations` holds the address of the chunk's first prepared row, and `bytes` the size of all
  /// its rows.
  void emit(const Address& activations, const Address& bytes);

 private:
  void decode_chunk();
  void decoding_tile();
  void decoded_tile();
  void next_tile();
  [[nodiscard]] bool prefetches_in_later_tiles() const {
    return geometry.loop.keeps_decoded && !geometry.loop.uses_amx;
  }

  void find_scales();
  void along_k(const Emit& step);
  void k_block(const Emit& step);
  void add_scaled_sums();
  void accumulate(int row, int strip, const std::optional<Vector>& factor,
                  const Operand* first_factor = nullptr);
  [[nodiscard]] Address accumulator(int row, int strip) const;
  void each_held_accumulator(const std::function<void(const Vector&, const Address&)>& move);

  void start_step(int k);
  void end_step();

  WeightSource& source_;
  std::unique_ptr<Multiplier> multiplier_;
  int step_bytes_;
  RegExp decoded_;
  Address tile_activations_;
  Address k_block_activations_;
  Address k_block_scales_;
};

}  // namespace blockjit::x86
