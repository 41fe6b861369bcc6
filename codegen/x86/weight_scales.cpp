#include "codegen/x86/weight_scales.hpp"

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {

WeightScales::WeightScales(const StageContext& context)
    : StageContext(context),
      format_(geometry.spec.b),
      address_(as, format_, geometry.spec.k, offsetof(GemmBlock, b_scales)),
      cols_per_scale_(geometry.vectors_share_a_scale() ? kLanes : 1),
      first_scales_(as.stack(geometry.block_cols() / cols_per_scale_ * kPointerBytes)) {}

void WeightScales::begin_block() {
  as.count(rsi, cols_per_scale_, geometry.block_cols(), [&] {
    clamped_column(rax, rsi);
    address_.row_address();
    as.mov(ptr[first_scales_ + rsi * (kPointerBytes / cols_per_scale_)], rax);
  });
}

void WeightScales::begin_chunk() {
  Label unchanged;
  as.mov(rax, frame.k);
  if (format_.block_cols() >= geometry.spec.k) {
    as.test(rax, rax);
    as.jnz(unchanged);
  }
  address_.col_offset();
  for (int col = 0; col < geometry.block_cols(); col += kLanes) {
    const auto scale_of = [&](int lane) {
      const int entry = (col + lane) / cols_per_scale_ * kPointerBytes;
      as.mov(rcx, ptr[first_scales_ + entry]);
      return rcx + rax;
    };
    if (cols_per_scale_ == 1) {
      gather(as, ymm0, scale_of, format_.scale_type(), ymm1);
    } else {
      broadcast(as, ymm0, scale_of(0), format_.scale_type(), ymm1);
    }
    const int offset = col * kFloatBytes;
    as.vmovups(ptr[frame.scales + offset], ymm0);
  }
  as.L(unchanged);
}

}  // namespace blockjit::x86
