#pragma once

#include <memory>

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/decoder.hpp"
#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {

/// Multiplies the current panel and chunk by every row of a block, one register tile at a time.
///
/// A tile's sums start from zero, so the scales are applied once a chunk and not to every weight.
/// The first tile decodes the weights as it goes, on the units that its multiplies leave idle. It
/// keeps them in L1 for the other tiles, which are plain f32 multiplies.
class TileEmitter : StageContext {
 public:
  TileEmitter(const StageContext& context, WeightSource& source);

  /// `records` holds the address of the chunk's first record, and `bytes` the size of them all.
  void emit(const Address& records, const Address& bytes);

 private:
  void decoding_tile(const Address& records);
  void decoded_tile(const Address& records);
  void along_k(const Address& records, const Emit& body);

  void multiply_pairs(int index, int j);
  void multiply_row(int k);
  void load_activation(const Ymm& value, int row, int index, int j);

  void zero_sums();
  void add_scaled_sums(const Address& records, const RegExp& totals);

  [[nodiscard]] Ymm sum(int row, int strip, int set = 0) const;
  [[nodiscard]] Ymm spare(int index) const { return Ymm(sum_count_ + index); }
  [[nodiscard]] Address decoded(int k, int strip) const;

  WeightSource& source_;
  std::unique_ptr<Decoder> decoder_;
  int rows_;
  int strips_;
  int sets_;  ///< Separate sums for each output, where fewer could not hide the FMA's latency.
  int sum_count_;
  int step_;  ///< Of K, in one pass of the innermost loop.
  RegExp decoded_;
};

}  // namespace blockjit::x86
