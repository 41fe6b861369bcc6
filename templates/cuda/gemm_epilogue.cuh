// The *epilogue* of every GEMM: out = cast(alpha * sum + bias). The constants give kOut, and kBias
// or `none`. Each family has its own ways to bring its accumulators here.

#include "templates/common/gpu_packing.hpp"

// What turns one column's sums into outputs.
class OutputColumn {
 public:
  INLINE OutputColumn(const GemmBlock& args, i64 col) : first_(output_address(args, 0, col)) {
    if (args.alpha.data != nullptr) alpha_ = element_at<f32>(args.alpha, 0, col);
    if (kTakesPacked && args.packed.start != nullptr) alpha_ *= packed_row_factor(args, col);
    if constexpr (kBias != none) bias_ = element_at<kBias>(args.bias, 0, col);
  }

  INLINE float value(float sum) const {
    const float scaled = sum * alpha_;
    return kBias == none ? scaled : scaled + bias_;
  }

  // `row` counts from the start of the pass.
  INLINE void store(const GemmBlock& args, i64 row, float sum) const {
    store_bits<kOut>(first_ + row * args.out.row_stride, encode<kOut>(value(sum)));
  }

 private:
  // It is NaN if that row of the weights has one, or if they were packed for another GEMM.
  INLINE static float packed_row_factor(const GemmBlock& args, i64 row) {
    const float factor =
        reinterpret_cast<const float*>(args.packed.start)[kRowFactorsOffset / 4 + row];
    return *args.packed.start == args.packed.tag ? factor : __uint_as_float(0x7FFFFFFF);
  }

  char* first_;
  float alpha_ = 1;
  float bias_ = 0;
};
