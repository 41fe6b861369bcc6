#include "codegen/x86/micro_kernel.hpp"

namespace blockjit::x86 {
namespace {

/// rbx normally points at the argument block, which the micro-kernel does not read. It is restored
/// after.
constexpr Reg64 kAccumulators = rbx;

std::unique_ptr<Multiplier> make_multiplier(const StageContext& context,
                                            const WeightSource& source) {
  const Geometry& geometry = context.geometry;
  if (geometry.loop.uses_amx) return make_amx_multiplier(context, source);
  if (geometry.loop.uses_int8) return make_integer_multiplier(context, source);
  if (geometry.loop.has_fp8_as_f32) return make_fp8_multiplier(context, source);
  if (geometry.tiling.decode == Decode::plain) return make_plain_multiplier(context, source);
  if (geometry.isa.has_avx512) return make_lookup_multiplier(context, source);
  return make_fp4_multiplier(context, source);
}

}  // namespace

MicroKernel::MicroKernel(const StageContext& context, WeightSource& source)
    : StageContext(context),
      source_(source),
      multiplier_(make_multiplier(context, source)),
      step_bytes_(geometry.weight_row.bytes_for(multiplier_->step())),
      decoded_(as.stack(geometry.loop.keeps_decoded ? multiplier_->decoded_bytes(kChunk) : 0)),
      tile_activations_(as.variable()),
      k_block_activations_(as.variable()),
      k_block_scales_(as.variable()) {}

void MicroKernel::emit(const Address& activations, const Address& bytes) {
  const Address argument_block = as.variable();
  const Address activations_end = as.variable();
  as.mov(rax, activations);
  as.mov(tile_activations_, rax);
  as.add(rax, bytes);
  as.mov(activations_end, rax);
  source_.begin_chunk();
  as.mov(argument_block, rbx);
  as.lea(kAccumulators, ptr[at_panel(frame.accumulators, geometry.accumulators.bytes, rax)]);

  Label next;
  Label multiplied;
  geometry.loop.decodes_first ? decode_chunk() : decoding_tile();
  if (prefetches_in_later_tiles()) source_.begin_later_tiles();
  if (geometry.loop.keeps_decoded && !geometry.loop.decodes_first) as.jmp(multiplied);
  as.L(next);
  if (geometry.loop.keeps_decoded) decoded_tile();
  as.L(multiplied);
  if (geometry.loop.has_many_tiles) {
    next_tile();
    as.cmp(kActivations, activations_end);
    as.jb(next);
  }
  as.mov(rbx, argument_block);
}

// Decodes the panel's whole chunk onto the stack, before any register tile runs.
void MicroKernel::decode_chunk() {
  multiplier_->begin_decoding();
  find_scales();
  as.lea(kDecoded, ptr[decoded_]);
  as.mov(kIndex, frame.start);
  const int step = multiplier_->decode_step();
  as.loop(kIndex, geometry.weight_row.bytes_for(step), frame.end, [&] {
    start_step(step);
    multiplier_->decode();
    as.add(kDecoded, multiplier_->decoded_bytes(step));
    if (geometry.loop.scales_weights) as.add(kScales, geometry.scale_entry_bytes());
  });
  multiplier_->end_decoding();
}

// The first register tile, which decodes the weights as it multiplies them.
void MicroKernel::decoding_tile() {
  multiplier_->begin_decoding();
  along_k([&] {
    start_step(multiplier_->step());
    multiplier_->multiply_codes();
  });
}

// A register tile whose weights are decoded already. Each step prefetches its share of the next
// tile's activations, except with AMX, which would need more prefetches than it has cycles for.
void MicroKernel::decoded_tile() {
  const int tile_bytes = geometry.tiling.rows * geometry.prepared.row_bytes;
  const int share = geometry.loop.uses_amx ? 0 : tile_bytes * multiplier_->step() / kChunk;
  as.mov(kPrefetch, tile_activations_);
  along_k([&] {
    for (int line = 0; line + kLineBytes / 2 <= share; line += kLineBytes) {
      as.prefetcht0(ptr[kPrefetch + tile_bytes + line]);
    }
    as.add(kPrefetch, share);
    if (prefetches_in_later_tiles()) source_.later_step(step_bytes_);
    multiplier_->multiply_decoded();
  });
  if (prefetches_in_later_tiles()) source_.end_later_tile();
}

// Leaves the tile's first prepared row in `kActivations`.
void MicroKernel::next_tile() {
  as.add(kAccumulators, geometry.tiling.rows * geometry.accumulators.row_bytes);
  as.mov(kActivations, tile_activations_);
  as.add(kActivations, geometry.tiling.rows * geometry.prepared.row_bytes);
  as.mov(tile_activations_, kActivations);
}

void MicroKernel::find_scales() {
  as.mov(kScales, frame.chunk_scales);
  if (geometry.map.panels > 1) as.lea(kScales, ptr[at_panel(kScales, kFloatBytes, rax)]);
}

// One register tile over every K block of the chunk.
void MicroKernel::along_k(const Emit& step) {
  find_scales();
  as.mov(kActivations, tile_activations_);
  as.mov(kIndex, frame.start);
  if (geometry.loop.keeps_decoded) as.lea(kDecoded, ptr[decoded_]);

  each_held_accumulator(
      [&](const Vector& held, const Address& stored) { as.vmovaps(held, stored); });
  Label next;
  as.L(next);
  k_block(step);
  if (geometry.loop.k_blocks_in_chunk == 1) return;
  as.add(kActivations, geometry.prepared.k_block_bytes);
  as.add(kScales, geometry.scale_entry_bytes());
  as.cmp(kIndex, frame.end);
  as.jl(next);
  each_held_accumulator(
      [&](const Vector& held, const Address& stored) { as.vmovaps(stored, held); });
}

Address MicroKernel::accumulator(int row, int strip) const {
  return ptr[kAccumulators + row * geometry.accumulators.row_bytes +
             strip * geometry.isa.vector_bytes()];
}

void MicroKernel::each_held_accumulator(
    const std::function<void(const Vector&, const Address&)>& move) {
  for (int row = 0; geometry.loop.holds_accumulators && row < geometry.tiling.rows; ++row) {
    for (int strip = 0; strip < geometry.loop.strips; ++strip)
      move(multiplier_->held_accumulator(row, strip), accumulator(row, strip));
  }
}

// One K block. It advances `kIndex` and `kDecoded`, and leaves `kActivations` and `kScales` as they
// were.
void MicroKernel::k_block(const Emit& step) {
  multiplier_->begin_k_block();
  if (multiplier_->step() == geometry.loop.k_block) {
    step();
    end_step();
    as.add(kIndex, step_bytes_);
  } else {
    as.mov(k_block_activations_, kActivations);
    as.mov(k_block_scales_, kScales);
    as.lea(kIndexEnd, ptr[kIndex + geometry.weight_row.bytes_for(geometry.loop.k_block)]);
    as.cmp(kIndexEnd, frame.end);
    as.cmovg(kIndexEnd, frame.end);
    as.loop(kIndex, step_bytes_, kIndexEnd, [&] {
      step();
      end_step();
      as.add(kActivations, multiplier_->step() * geometry.prepared.value_bytes);
    });
    as.mov(kActivations, k_block_activations_);
    as.mov(kScales, k_block_scales_);
  }
  multiplier_->end_k_block();
  add_scaled_sums();
}

void MicroKernel::start_step(int k) {
  source_.step(geometry.weight_row.bytes_for(k), {multiplier_->spare(0), multiplier_->spare(1)});
}

void MicroKernel::end_step() {
  if (geometry.loop.keeps_decoded)
    as.add(kDecoded, multiplier_->decoded_bytes(multiplier_->step()));
}

// Adds one partial sum to its accumulator, times whichever of the two factors are given.
void MicroKernel::accumulate(int row, int strip, const std::optional<Vector>& factor,
                             const Operand* first_factor) {
  const Vector sums = multiplier_->take_sum(row, strip);
  if (first_factor != nullptr) as.vmulps(sums, sums, *first_factor);
  if (geometry.loop.holds_accumulators) {
    const Vector held = multiplier_->held_accumulator(row, strip);
    if (factor) {
      as.vfmadd231ps(held, sums, *factor);
    } else {
      as.vaddps(held, held, sums);
    }
    return;
  }
  if (factor) {
    as.vfmadd213ps(sums, *factor, accumulator(row, strip));
  } else {
    as.vaddps(sums, sums, accumulator(row, strip));
  }
  as.vmovaps(accumulator(row, strip), sums);
}

// Adds this K block's partial sums to the accumulators, times whichever of the weights' and the
// activations' scales have not been applied already.
void MicroKernel::add_scaled_sums() {
  const Vector row_scale = multiplier_->spare(0);
  const Vector held_scale = multiplier_->spare(1);
  const Vector both_scales = multiplier_->spare(2);
  if (!geometry.prepared.has_scales || geometry.loop.scales_integer_sums) {
    const auto factor = geometry.loop.has_column_scales ? std::optional(held_scale) : std::nullopt;
    for (int strip = 0; strip < geometry.loop.strips; ++strip) {
      if (factor && geometry.loop.lanes_along_k) {
        as.vbroadcastss(held_scale, ptr[kScales + strip * kFloatBytes]);
      } else if (factor) {
        as.vmovaps(*factor, ptr[kScales + strip * geometry.isa.vector_bytes()]);
      }
      for (int row = 0; row < geometry.tiling.rows; ++row) accumulate(row, strip, factor);
    }
    return;
  }
  for (int row = 0; row < geometry.tiling.rows; ++row) {
    const int scale_offset = row * geometry.prepared.row_bytes + geometry.prepared.scale_offset;
    as.vbroadcastss(row_scale, ptr[kActivations + scale_offset]);
    for (int strip = 0; strip < geometry.loop.strips; ++strip) {
      if (!geometry.loop.has_column_scales) {
        accumulate(row, strip, row_scale);
        continue;
      }
      const bool one_col = geometry.loop.lanes_along_k;
      const bool new_scale = strip == 0 || !one_col || !geometry.vectors_share_a_scale();
      const Address stored =
          ptr[kScales + strip * (one_col ? kFloatBytes : geometry.isa.vector_bytes())];
      if (one_col && new_scale) as.vbroadcastss(held_scale, stored);
      const Operand& col_scale = one_col ? static_cast<const Operand&>(held_scale) : stored;
      if (geometry.spec.a.scaled()) {
        // Either scale may be extreme while their product is not.
        if (new_scale) as.vmulps(both_scales, row_scale, col_scale);
        accumulate(row, strip, both_scales);
      } else {
        // The prepare stage chose the row's scale, and it is at least 1. Applied last, it overflows
        // only if the result does.
        accumulate(row, strip, row_scale, &col_scale);
      }
    }
  }
}

}  // namespace blockjit::x86
