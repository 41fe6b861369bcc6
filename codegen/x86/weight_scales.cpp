#include "codegen/x86/weight_scales.hpp"

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {
namespace {

constexpr int kGroup = 4;
/// Transposes the 4x4 bytes in each half of a vector.
constexpr Lanes kTransposeBytes{0x0C080400, 0x0D090501, 0x0E0A0602, 0x0F0B0703,
                                0x0C080400, 0x0D090501, 0x0E0A0602, 0x0F0B0703};

}  // namespace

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
  Label done;
  if (format_.block_cols() >= geometry.spec.k) {
    as.cmp(frame.k, 0);
    as.jne(done);
  } else if (cols_per_scale_ == 1 && byte_size(format_.scale_type()) == 1 &&
             format_.block_cols() == geometry.chunk()) {
    Label one_by_one;
    load_from_groups(one_by_one);
    as.jmp(done);
    as.L(one_by_one);
  }
  load_one_by_one();
  as.L(done);
}

void WeightScales::load_one_by_one() {
  as.mov(rax, frame.k);
  address_.col_offset();
  for (int col = 0; col < geometry.block_cols(); col += kLanes) {
    if (cols_per_scale_ == 1) {
      gather(as, ymm0, [&](int lane) { return scale_of(col + lane); }, format_.scale_type(), ymm1);
    } else {
      broadcast(as, ymm0, scale_of(col), format_.scale_type(), ymm1);
    }
    store_scales(col, ymm0);
  }
}

// MXFP8 has a scale for every 32 weights, and gathering them would cost a sixth of the time. But
// four of a row's scales are usually neighbours, so one gather serves four chunks.
void WeightScales::load_from_groups(const Label& otherwise) {
  const ScaleGrid grid(format_, 1, geometry.spec.k);
  const int within_group = (kGroup - 1) * geometry.chunk();
  const RegExp groups = as.stack(geometry.block_cols() * kGroup);  // [8 columns][chunk][column]
  as.mov(rax, frame.k);
  as.cmp(rax, static_cast<std::uint32_t>(grid.cols / kGroup * kGroup * geometry.chunk()));
  as.jge(otherwise);
  if (!grid.swizzled()) {
    as.cmp(Assembler::argument(offsetof(GemmBlock, b_scales)).col_stride, 1);
    as.jne(otherwise);
  }

  Label gathered;
  as.test(eax, within_group);
  as.jnz(gathered);
  address_.col_offset();
  as.vmovdqa(ymm2, as.constant({0, 4, 1, 5, 2, 6, 3, 7}));
  for (int col = 0; col < geometry.block_cols(); col += kLanes) {
    gather(as, ymm0, [&](int lane) { return scale_of(col + lane); }, f32, ymm1);
    as.vpshufb(ymm0, ymm0, as.constant(kTransposeBytes));
    as.vpermd(ymm0, ymm2, ymm0);
    as.vmovdqa(ptr[groups + col * kGroup], ymm0);
  }
  as.L(gathered);

  as.mov(rax, frame.k);
  as.and_(eax, within_group);
  as.divide_rax(geometry.chunk());
  for (int col = 0; col < geometry.block_cols(); col += kLanes) {
    widen(as, ymm0, ptr[groups + rax * kLanes + col * kGroup], format_.scale_type(), ymm1);
    store_scales(col, ymm0);
  }
}

// With the column's offset in rax. Clobbers rcx.
RegExp WeightScales::scale_of(int col) {
  as.mov(rcx, ptr[first_scales_ + col / cols_per_scale_ * kPointerBytes]);
  return rcx + rax;
}

void WeightScales::store_scales(int col, const Ymm& scales) {
  as.vmovups(ptr[frame.scales + col * kFloatBytes], scales);
}

}  // namespace blockjit::x86
