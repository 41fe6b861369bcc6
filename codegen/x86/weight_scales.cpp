#include "codegen/x86/weight_scales.hpp"

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {
namespace {

/// A *group* is four one-byte scales of one row. In every layout but `colmajor` they are neighbours
/// in memory, and one load takes them all.
constexpr int kGroup = 4;

/// ymm0 to ymm2 are left for widening.
Ymm group_register(int group) { return Ymm(3 + group); }

}  // namespace

WeightScales::WeightScales(const StageContext& context)
    : StageContext(context),
      format_(geometry.spec.b),
      grid_(format_, 1, geometry.spec.k),
      address_(as, format_, geometry.spec.k, offsetof(GemmBlock, b_scales)),
      cols_per_scale_(geometry.vectors_share_a_scale() ? kYmmLanes : 1),
      first_scales_(as.stack(geometry.map.block_cols / cols_per_scale_ * kPointerBytes)),
      ahead_(as.variable()) {}

void WeightScales::begin_block() {
  if (!format_.scaled()) return;
  as.count(rsi, cols_per_scale_, geometry.map.block_cols, [&] {
    clamped_column(rax, rsi);
    address_.row_address();
    as.mov(ptr[first_scales_ + rsi * (kPointerBytes / cols_per_scale_)], rax);
  });
  if (has_groups()) aim_prefetches();
}

void WeightScales::begin_chunk() {
  if (!format_.scaled()) return;
  Label done;
  if (format_.block_cols() >= geometry.spec.k) {
    as.mov(rax, frame.task_start);
    as.cmp(frame.start, rax);
    as.jne(done);
  } else if (has_groups()) {
    Label one_by_one;
    prefetch();
    load_groups(one_by_one);
    as.jmp(done);
    as.L(one_by_one);
  }
  load_one_by_one();
  as.L(done);
}

bool WeightScales::has_groups() const {
  return cols_per_scale_ == 1 && byte_size(format_.scale_type()) == 1 &&
         format_.block_cols() <= kChunk / kGroup && format_.block_cols() < geometry.spec.k;
}

void WeightScales::load_one_by_one() {
  const Reg64 k = rsi;
  const Address k_end = as.variable();
  const Reg64 entry = rdi;
  const DType type = format_.scale_type();
  const auto scale_of = [&](int col) {
    as.mov(rcx, ptr[first_scales_ + col / cols_per_scale_ * kPointerBytes]);
    return rcx + rax;
  };
  chunk_k_to(k, frame.start);
  chunk_k_to(rax, frame.end);
  as.mov(k_end, rax);
  as.lea(entry, ptr[frame.scales]);
  as.loop(k, geometry.loop.weight_scale_run, k_end, [&] {
    as.mov(rax, k);
    address_.col_offset();
    for (int col = 0; col < geometry.map.block_cols; col += kYmmLanes) {
      if (cols_per_scale_ == 1) {
        gather(as, ymm0, [&](int lane) { return scale_of(col + lane); }, type, ymm1);
      } else {
        broadcast(as, ymm0, scale_of(col), type, ymm1);
      }
      if (type == e4m3) as.vmulps(ymm0, ymm0, as.splat(power_of_two(-kWidenedE4m3Exponent)));
      as.vmovaps(ptr[entry + col * kFloatBytes], ymm0);
    }
    as.add(entry, geometry.scale_entry_bytes());
  });
}

// With small blocks, loading the scales one by one would take as long as multiplying. This jumps to
// `otherwise` for a partial chunk, or if the scales are strided.
void WeightScales::load_groups(const Label& otherwise) {
  const Reg64 offset = rax;
  const Reg64 col = rsi;
  const auto group_k = static_cast<int>(kGroup * format_.block_cols());
  if (geometry.spec.k % kChunk != 0) {
    as.cmp(frame.start, geometry.weight_row.bytes_for(geometry.spec.k / kChunk * kChunk));
    as.jge(otherwise);
  }
  if (!grid_.swizzled()) {
    as.cmp(Assembler::argument(offsetof(GemmBlock, b_scales)).col_stride, 1);
    as.jne(otherwise);
  }

  chunk_k_to(offset, frame.start);
  address_.col_offset();
  const int groups = kChunk / group_k;
  as.count(col, kYmmLanes, geometry.map.block_cols, [&] {
    gather_groups(groups, first_scales_ + col * kPointerBytes, offset);
    for (int group = 0; group < groups; ++group) {
      const int entry =
          group * group_k / geometry.loop.weight_scale_run * geometry.scale_entry_bytes();
      const RegExp entries = frame.scales + col * kFloatBytes + entry;
      if (format_.scale_type() == e4m3) {
        widen_e4m3_group(group_register(group), entries);
      } else {
        widen_e8m0_group(group_register(group), entries);
      }
    }
  });
}

// Gathers one group from each of 8 columns into a register. A broadcast and a blend are cheaper
// than an insert, which needs the shuffle unit. Clobbers rcx, ymm0 and ymm1.
void WeightScales::gather_groups(int groups, const RegExp& rows, const Reg64& offset) {
  const auto row = [&](int lane) {
    as.mov(rcx, ptr[rows + lane * kPointerBytes]);
    return rcx + offset;
  };
  if (groups == 2 && !grid_.swizzled()) {
    // Lanes 0, 1, 4 and 5 go to one register and the rest to another, with both their groups.
    const std::array pairs{ymm0, group_register(1)};
    for (int lane = 0; lane < kYmmLanes; ++lane) {
      const Ymm& into = pairs[lane / 2 % 2];
      const int place = lane % 2 + lane / 4 * 2;
      as.vpbroadcastq(place == 0 ? into : ymm1, ptr[row(lane)]);
      if (place != 0) as.vpblendd(into, into, ymm1, 3 << (2 * place));
    }
    as.vshufps(group_register(0), pairs[0], pairs[1], 0x88);
    as.vshufps(group_register(1), pairs[0], pairs[1], 0xDD);
    return;
  }
  const auto apart = static_cast<int>(kGroup * std::max<std::int64_t>(grid_.tile_rows, 1));
  for (int group = 0; group < groups; ++group) {
    const Ymm into = group_register(group);
    for (int lane = 0; lane < kYmmLanes; ++lane) {
      as.vpbroadcastd(lane == 0 ? into : ymm1, ptr[row(lane) + group * apart]);
      if (lane != 0) as.vpblendd(into, into, ymm1, 1 << lane);
    }
  }
}

void WeightScales::widen_e8m0_group(const Ymm& group, const RegExp& entries) {
  const Ymm scales = ymm1;
  const Ymm is_nan = ymm2;
  for (int block = 0; block < kGroup; ++block) {
    if (block + 1 < kGroup) {
      as.vpslld(scales, group, 23 - 8 * block);
    } else {
      as.vpsrld(scales, group, 1);
    }
    as.vpand(scales, scales, as.splat(0x7F800000));
    as.vpcmpeqd(is_nan, scales, as.splat(0x7F800000));
    as.vpmaxud(scales, scales, as.splat(0x00400000));  // Byte 0 is 2^-127, a subnormal.
    as.vpor(scales, scales, is_nan);
    store_block(entries, block, scales);
  }
}

// It goes through f16, whose conversion turns subnormals into normal f32 values. NVFP4's scales
// have no sign.
void WeightScales::widen_e4m3_group(const Ymm& group, const RegExp& entries) {
  const Ymm scales = ymm1;
  const RegExp halves = as.stack(kYmmBytes);
  as.vpcmpeqb(scales, group, as.splat(0x7F7F7F7F));
  as.vpor(group, group, scales);  // 0xFF fills the exponent of an f16.
  for (const int j : {0, 1}) {
    as.vpshufb(scales, group, as.constant(bytes_to_word_tops(j)));
    as.vpermq(scales, scales, 0xD8);
    as.vpsrlw(scales, scales, 1);
    as.vmovdqa(ptr[halves], scales);
    for (const int half : {0, 1}) {
      as.vcvtph2ps(scales, ptr[halves + half * kYmmBytes / 2]);
      as.vmulps(scales, scales, as.splat(power_of_two(-kWidenedE4m3Exponent)));
      store_block(entries, j + 2 * half, scales);
    }
  }
}

// A block has several entries if the activations' blocks are narrower.
void WeightScales::store_block(const RegExp& entries, int block, const Ymm& scales) {
  const int copies = static_cast<int>(format_.block_cols()) / geometry.loop.weight_scale_run;
  for (int copy = 0; copy < copies; ++copy) {
    const int offset = (block * copies + copy) * geometry.scale_entry_bytes();
    as.vmovaps(ptr[entries + offset], scales);
  }
}

// Points `ahead_` at the next block's scales, which are contiguous if the view is dense. A swizzled
// tile mixes its rows, so there the prefetches start at least a whole tile ahead.
void WeightScales::aim_prefetches() {
  const Argument scales = Assembler::argument(offsetof(GemmBlock, b_scales));
  as.mov(rax, frame.first_col);
  as.add(rax, std::max(geometry.map.block_cols, static_cast<int>(grid_.tile_rows)));
  if (grid_.swizzled()) {
    as.imul(rax, rax, static_cast<int>(grid_.padded_cols()));
  } else {
    as.imul(rax, scales.row_stride);
  }
  as.add(rax, scales.data);
  as.mov(ahead_, rax);
  if (!geometry.tiling.splits_k) return;
  chunk_k_to(rax, frame.task_start);
  as.divide_rax(format_.block_cols());
  as.imul(rax, rax, geometry.map.block_cols);
  as.add(ahead_, rax);
}

void WeightScales::prefetch() {
  const int bytes = geometry.map.block_cols * kChunk / static_cast<int>(format_.block_cols());
  as.mov(rax, ahead_);
  for (int line = 0; line < bytes; line += kLineBytes) as.prefetcht1(ptr[rax + line]);
  as.add(ahead_, bytes);
}

void WeightScales::chunk_k_to(const Reg64& k, const Address& bytes) {
  as.mov(k, bytes);
  if (geometry.loop.has_fp4_weights) as.add(k, k);
}

}  // namespace blockjit::x86
