#include "codegen/x86/weight_scales.hpp"

#include "codegen/x86/elements.hpp"
#include "codegen/x86/scale_groups.hpp"

namespace blockjit::x86 {

WeightScales::WeightScales(const StageContext& context)
    : StageContext(context),
      format_(geometry.spec.b),
      grid_(format_, 1, geometry.spec.k),
      address_(as, format_, geometry.spec.k, offsetof(GemmBlock, b_scales)),
      cols_per_scale_(geometry.vectors_share_a_scale() ? kYmmLanes : 1),
      first_scales_(as.stack(geometry.map.block_cols / cols_per_scale_ * kPointerBytes)),
      loaded_end_(as.variable()),
      ahead_(as.variable()) {}

void WeightScales::begin_block() {
  if (!format_.scaled()) return;
  as.count(rsi, cols_per_scale_, geometry.map.block_cols, [&] {
    clamped_column(rax, rsi);
    address_.row_address();
    as.mov(ptr[first_scales_ + rsi * (kPointerBytes / cols_per_scale_)], rax);
  });
  if (geometry.has_scale_groups()) aim_prefetches();
  as.mov(loaded_end_, 0);
}

void WeightScales::begin_chunk() {
  if (!format_.scaled()) return;
  Label done;
  if (geometry.has_scale_groups()) {
    prefetch();
    as.add(frame.chunk_scales,
           kChunk / geometry.loop.weight_scale_run * geometry.scale_entry_bytes());
  }
  as.mov(rax, frame.start);
  as.cmp(rax, loaded_end_);
  as.jl(done);
  as.lea(rax, ptr[frame.scales]);
  as.mov(frame.chunk_scales, rax);
  if (geometry.has_scale_groups()) load_groups(done);
  load_one_by_one();
  if (format_.block_cols() >= geometry.spec.k) as.mov(loaded_end_, geometry.weight_row.bytes);
  as.L(done);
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

// Jumps to `done` once it has loaded a window or a whole chunk. That takes scales that are not
// strided, and that hold no NaN.
void WeightScales::load_groups(const Label& done) {
  Label one_chunk;
  Label one_by_one;
  const auto load_if_whole = [&](int k, const Label& otherwise, const Emit& load) {
    const int bytes = geometry.weight_row.bytes_for(k);
    as.cmp(frame.start, geometry.weight_row.bytes - bytes);
    as.jg(otherwise);
    chunk_k_to(ScaleGroups::kOffset, frame.start);
    address_.col_offset();
    load();
    as.mov(rax, frame.start);
    as.add(rax, bytes);
    as.mov(loaded_end_, rax);
    as.jmp(done);
  };
  ScaleGroups groups(*this, first_scales_);
  if (!grid_.swizzled()) {
    as.cmp(Assembler::argument(offsetof(GemmBlock, b_scales)).col_stride, 1);
    as.jne(one_by_one);
    load_if_whole(geometry.scale_window(), one_chunk, [&] { groups.load_window(one_chunk); });
  }
  as.L(one_chunk);
  load_if_whole(kChunk, one_by_one, [&] { groups.load_chunk(one_by_one); });
  as.L(one_by_one);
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
