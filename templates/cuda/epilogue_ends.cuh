// What the epilogue kernel of a composite GEMM reads and writes. It reads the dense GEMM's f32 sums
// as results, by applying alpha, the bias and the gate to them.
//
// The constants give kK, the columns of the output; kBias or `none`; kHasGate and GATE_RULE.

#include "templates/common/gate.hpp"
#include "templates/common/gpu_epilogue_block.hpp"

class EpilogueEnds {
 public:
  INLINE explicit EpilogueEnds(const GpuEpilogueBlock& args) : args_(args) {
    if (!kHasGate || args.alpha_pair.data == nullptr) return;
    gate_alpha_ = element_at<f32>(args.alpha_pair, 0, 0);
    up_alpha_ = element_at<f32>(args.alpha_pair, 0, 1);
  }

  // The f32 results for a piece of the output.
  INLINE Piece<f32> load(i64 row, int col) const {
    float results[kPiece];
    if constexpr (kHasGate) {
      load_gated(row, col, results);
    } else {
      const Piece<f32> sums = sums_at(row, col);
#pragma unroll
      for (int i = 0; i < kPiece; ++i) results[i] = with_bias(sums.value(i), col + i);
    }
    Piece<f32> piece;
    piece.set(results);
    return piece;
  }

  template <Type kType>
  INLINE void store(const Piece<kType>& piece, i64 row, int col) const {
    if (kPiece == 8 && args_.is_out_aligned) {
      piece.store(args_.cast.codes, row, col);
    } else {
      piece.store_items(args_.cast.codes, row, col);
    }
  }

 private:
  // Two pieces of sums hold what a piece of the output needs: one from each half of the row, or two
  // neighbours if gate and up alternate.
  INLINE void load_gated(i64 row, int col, float (&results)[kPiece]) const {
    constexpr GateRule kGate = GATE_RULE;
    const int first_cols[2] = {kGate.alternates ? 2 * col : col,
                               kGate.alternates ? 2 * col + kPiece : kK + col};
    const Piece<f32> sums[2] = {sums_at(row, first_cols[0]), sums_at(row, first_cols[1])};
    // `index` counts through the first piece, and then through the second.
    const auto term = [&](int index, float alpha) {
      return with_bias(sums[index / kPiece].value(index % kPiece) * alpha,
                       first_cols[index / kPiece] + index % kPiece);
    };
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
      results[i] = gated(kGate, term(kGate.alternates ? 2 * i : i, gate_alpha_),
                         term(kGate.alternates ? 2 * i + 1 : kPiece + i, up_alpha_));
    }
  }

  INLINE Piece<f32> sums_at(i64 row, int col) const {
    Piece<f32> sums;
    sums.load(args_.cast.plain, row, col);
    return sums;
  }

  INLINE float with_bias(float value, int col) const {
    if constexpr (kBias != none) value += element_at<kBias>(args_.bias, 0, col);
    return value;
  }

  const GpuEpilogueBlock& args_;
  float gate_alpha_ = 1;
  float up_alpha_ = 1;
};
