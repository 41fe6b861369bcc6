#include "codegen/x86/tile.hpp"

namespace blockjit::x86 {
namespace {

/// Borrowed from the argument block, which a tile does not read.
constexpr Reg64 kTotals = rbx;

std::unique_ptr<Multiplier> make_multiplier(const StageContext& context,
                                            const WeightSource& source) {
  const Geometry& geometry = context.geometry;
  if (geometry.tiles()) return make_tile_multiplier(context, source);
  if (geometry.integers()) return make_integer_multiplier(context, source);
  if (geometry.fp8_as_floats()) return make_fp8_multiplier(context, source);
  if (geometry.wide()) return make_lookup_multiplier(context, source);
  return make_fp4_multiplier(context, source);
}

}  // namespace

TileEmitter::TileEmitter(const StageContext& context, WeightSource& source)
    : StageContext(context),
      source_(source),
      multiplier_(make_multiplier(context, source)),
      step_bytes_(geometry.code_bytes(multiplier_->step())),
      decoded_(as.stack(geometry.keeps_decoded() ? multiplier_->decoded_bytes(kChunk) : 0)),
      tile_records_(as.variable()),
      span_records_(as.variable()),
      span_scales_(as.variable()) {}

void TileEmitter::emit(const Address& records, const Address& bytes) {
  const Address argument_block = as.variable();
  const Address records_end = as.variable();
  as.mov(rax, records);
  as.mov(tile_records_, rax);
  as.add(rax, bytes);
  as.mov(records_end, rax);
  source_.begin_chunk();
  as.mov(argument_block, rbx);
  as.lea(kTotals, ptr[at_panel(frame.totals, geometry.total_bytes(), rax)]);

  Label next;
  Label multiplied;
  if (geometry.decodes_first()) {
    decode_chunk();
  } else {
    decoding_tile();
    if (geometry.keeps_decoded()) as.jmp(multiplied);
  }
  as.L(next);
  if (geometry.keeps_decoded()) decoded_tile();
  as.L(multiplied);
  if (geometry.has_many_tiles()) {
    next_tile();
    as.cmp(kActivations, records_end);
    as.jb(next);
  }
  as.mov(rbx, argument_block);
}

void TileEmitter::decode_chunk() {
  multiplier_->begin_decoding();
  as.lea(kScales, ptr[at_panel(frame.scales, kFloatBytes, rax)]);
  as.lea(kDecoded, ptr[decoded_]);
  as.mov(kIndex, frame.start);
  const int step = multiplier_->decode_step();
  as.loop(kIndex, geometry.code_bytes(step), frame.end, [&] {
    start_step(step);
    multiplier_->decode();
    as.add(kDecoded, multiplier_->decoded_bytes(step));
    if (geometry.folds_scales()) as.add(kScales, geometry.scale_entry_bytes());
  });
  multiplier_->end_decoding();
}

void TileEmitter::decoding_tile() {
  multiplier_->begin_decoding();
  along_k([&] {
    start_step(multiplier_->step());
    multiplier_->multiply_codes();
  });
}

// Each step prefetches its share of the next tile's records. AMX would need more prefetches than
// it has cycles for.
void TileEmitter::decoded_tile() {
  const int tile_bytes = geometry.tiling.rows * geometry.record_bytes();
  const int share = geometry.tiles() ? 0 : tile_bytes * multiplier_->step() / kChunk;
  as.mov(kPrefetch, tile_records_);
  along_k([&] {
    for (int line = 0; line + kLineBytes / 2 <= share; line += kLineBytes) {
      as.prefetcht0(ptr[kPrefetch + tile_bytes + line]);
    }
    as.add(kPrefetch, share);
    multiplier_->multiply_decoded();
  });
}

// Leaves the tile's first record in `kActivations`.
void TileEmitter::next_tile() {
  as.add(kTotals, geometry.tiling.rows * geometry.row_total_bytes());
  as.mov(kActivations, tile_records_);
  as.add(kActivations, geometry.tiling.rows * geometry.record_bytes());
  as.mov(tile_records_, kActivations);
}

void TileEmitter::along_k(const Emit& step) {
  as.lea(kScales, ptr[at_panel(frame.scales, kFloatBytes, rax)]);
  as.mov(kActivations, tile_records_);
  as.mov(kIndex, frame.start);
  if (geometry.keeps_decoded()) as.lea(kDecoded, ptr[decoded_]);

  each_held_total([&](const Vector& held, const Address& stored) { as.vmovaps(held, stored); });
  Label next;
  as.L(next);
  span(step);
  if (geometry.spans() == 1) return;
  as.add(kActivations, geometry.span_bytes());
  as.add(kScales, geometry.scale_entry_bytes());
  as.cmp(kIndex, frame.end);
  as.jl(next);
  each_held_total([&](const Vector& held, const Address& stored) { as.vmovaps(stored, held); });
}

Address TileEmitter::total(int row, int strip) const {
  return ptr[kTotals + row * geometry.row_total_bytes() + strip * geometry.vector_bytes()];
}

void TileEmitter::each_held_total(const std::function<void(const Vector&, const Address&)>& move) {
  for (int row = 0; geometry.holds_totals() && row < geometry.tiling.rows; ++row) {
    for (int strip = 0; strip < geometry.strips(); ++strip)
      move(multiplier_->held_total(row, strip), total(row, strip));
  }
}

// Moves `kIndex` and `kDecoded` on, and keeps `kActivations` and `kScales`.
void TileEmitter::span(const Emit& step) {
  multiplier_->begin_span();
  if (multiplier_->step() == geometry.span()) {
    step();
    end_step();
    as.add(kIndex, step_bytes_);
  } else {
    as.mov(span_records_, kActivations);
    as.mov(span_scales_, kScales);
    as.lea(kIndexEnd, ptr[kIndex + geometry.code_bytes(geometry.span())]);
    as.cmp(kIndexEnd, frame.end);
    as.cmovg(kIndexEnd, frame.end);
    as.loop(kIndex, step_bytes_, kIndexEnd, [&] {
      step();
      end_step();
      as.add(kActivations, multiplier_->step() * geometry.activation_bytes());
    });
    as.mov(kActivations, span_records_);
    as.mov(kScales, span_scales_);
  }
  multiplier_->end_span();
  add_scaled_sums();
}

void TileEmitter::start_step(int k) {
  source_.step(geometry.code_bytes(k), {multiplier_->spare(0), multiplier_->spare(1)});
}

void TileEmitter::end_step() {
  if (geometry.keeps_decoded()) as.add(kDecoded, multiplier_->decoded_bytes(multiplier_->step()));
}

// total += sums * first_factor * factor, less the factors that there are not.
void TileEmitter::add_to_total(int row, int strip, const std::optional<Vector>& factor,
                               const Operand* first_factor) {
  const Vector sums = multiplier_->take_sum(row, strip);
  if (first_factor != nullptr) as.vmulps(sums, sums, *first_factor);
  if (geometry.holds_totals()) {
    const Vector held = multiplier_->held_total(row, strip);
    if (factor) {
      as.vfmadd231ps(held, sums, *factor);
    } else {
      as.vaddps(held, held, sums);
    }
    return;
  }
  if (factor) {
    as.vfmadd213ps(sums, *factor, total(row, strip));
  } else {
    as.vaddps(sums, sums, total(row, strip));
  }
  as.vmovaps(total(row, strip), sums);
}

// totals += sums * weight scale * activation scale, less the scales that there are not.
void TileEmitter::add_scaled_sums() {
  const Vector row_scale = multiplier_->spare(0);
  const Vector held_scale = multiplier_->spare(1);
  const Vector both_scales = multiplier_->spare(2);
  if (!geometry.has_row_scales() || geometry.scales_integer_rows()) {
    const auto factor = geometry.folds_scales() ? std::nullopt : std::optional(held_scale);
    for (int strip = 0; strip < geometry.strips(); ++strip) {
      if (geometry.lanes_along_k()) {
        as.vbroadcastss(held_scale, ptr[kScales + strip * kFloatBytes]);
      } else if (factor) {
        as.vmovaps(*factor, ptr[kScales + strip * geometry.vector_bytes()]);
      }
      for (int row = 0; row < geometry.tiling.rows; ++row) add_to_total(row, strip, factor);
    }
    return;
  }
  for (int row = 0; row < geometry.tiling.rows; ++row) {
    const int scale_offset = row * geometry.record_bytes() + geometry.row_scale_offset();
    as.vbroadcastss(row_scale, ptr[kActivations + scale_offset]);
    for (int strip = 0; strip < geometry.strips(); ++strip) {
      if (geometry.folds_scales()) {
        add_to_total(row, strip, row_scale);
        continue;
      }
      const bool one_col = geometry.lanes_along_k();
      const bool new_scale = strip == 0 || !one_col || !geometry.vectors_share_a_scale();
      const Address stored =
          ptr[kScales + strip * (one_col ? kFloatBytes : geometry.vector_bytes())];
      if (one_col && new_scale) as.vbroadcastss(held_scale, stored);
      const Operand& col_scale = one_col ? static_cast<const Operand&>(held_scale) : stored;
      if (geometry.spec.a.scaled()) {
        // Either scale may be extreme while their product is not.
        if (new_scale) as.vmulps(both_scales, row_scale, col_scale);
        add_to_total(row, strip, both_scales);
      } else {
        // The row's scale is our own and at least 1, so in this order nothing overflows early.
        add_to_total(row, strip, row_scale, &col_scale);
      }
    }
  }
}

}  // namespace blockjit::x86
