#include "codegen/x86/geometry_main_loop.hpp"

#include "codegen/kernel_types.hpp"

namespace blockjit::x86 {
namespace {

/// The longest part of a chunk in which a format never changes its scale.
int scale_run_of(const Format& format, std::int64_t k) {
  // FP4's loops take a block at a time, even if it is the only one.
  if (is_fp4(format.element())) return static_cast<int>(format.block_cols());
  return static_cast<int>(k_block_of({format}, k, kChunk));
}

/// AMX loads only from memory, so it always decodes first. FP4 does once a block has many rows: as
/// f32 to free the decoder's registers, and to multiply its scales in.
bool should_decode_first(const GemmSpec& spec, const Tiling& tiling, const Isa& isa) {
  if (tiling.decode == Decode::tile) return true;
  const int most_rows_beside_decoder = isa.has_avx512 ? 8 : 5;
  if (!is_fp4(spec.b.element()) || tiling.block_rows <= most_rows_beside_decoder) return false;
  return tiling.decode != Decode::dot || spec.b.scale_type() == e4m3;
}

/// The most that a multiplier needs besides its sums: two decoded vectors of each strip, two
/// activations, and the decoder's tables.
int decoding_registers(int strips, bool has_fp4_weights) {
  constexpr int kFp8Tables = 6;
  return 2 * strips + 2 + (has_fp4_weights ? 1 : kFp8Tables);
}

/// Rows must end on a whole step, since nothing pads them.
bool suits_lanes_along_k(const GemmSpec& spec, const Tiling& tiling, int k_block, const Isa& isa) {
  if (!spec.b.scaled())
    return tiling.block_rows == tiling.rows && tiling.decode != Decode::tile &&
           spec.k % isa.vector_bytes() == 0;
  return is_fp8(spec.b.element()) && tiling.block_rows <= kMostRowsAlongK &&
         spec.k % isa.vector_bytes() == 0 && k_block >= isa.vector_bytes();
}

int strips_across(const Tiling& tiling, RouteName placement) {
  if (placement != RouteName::packed || tiling.streams == 0 || tiling.splits_k)
    return tiling.vectors;
  return std::min(tiling.streams, tiling.vectors);
}

/// As many of a block's 8 columns as leave registers for the rows.
int strips_along_k(const GemmSpec& spec, int rows) {
  if (spec.b.scaled()) return kYmmLanes / rows;
  return rows <= 2 ? 4 : 2;
}

}  // namespace

MainLoopShape::MainLoopShape(const GemmSpec& spec, const Tiling& tiling, RouteName placement,
                             const Isa& isa)
    : has_fp4_weights(is_fp4(spec.b.element())),
      has_plain_weights(!spec.b.scaled()),
      uses_shifts(tiling.decode == Decode::shift),
      uses_int8(tiling.decode == Decode::integer || tiling.decode == Decode::vnni),
      uses_vnni(uses_int8 && (isa.has_vnni || tiling.decode == Decode::vnni)),
      uses_amx(tiling.decode == Decode::tile),
      uses_bf16(uses_amx || tiling.decode == Decode::dot),
      has_fp8_as_f32(is_fp8(spec.b.element()) && !uses_bf16),
      decodes_first(should_decode_first(spec, tiling, isa)),
      has_many_tiles(tiling.block_rows > tiling.rows),
      keeps_decoded(decodes_first || has_many_tiles),
      scales_weights(decodes_first && !uses_int8 &&
                     (spec.b.scale_type() == e4m3 || tiling.folds_e8m0)),
      has_column_scales(!has_plain_weights && !scales_weights),
      scales_activations(uses_amx && spec.a.scale_type() == e4m3),
      scales_integer_sums(uses_int8 && spec.a.scale_type() == e4m3),
      k_block(std::min(scales_activations ? kChunk : scale_run_of(spec.a, spec.k),
                       scales_weights ? kChunk : scale_run_of(spec.b, spec.k))),
      k_blocks_in_chunk(kChunk / k_block),
      weight_scale_run(scales_weights ? scale_run_of(spec.b, spec.k) : k_block),
      lanes_along_k(placement == RouteName::in_place &&
                    suits_lanes_along_k(spec, tiling, k_block, isa)),
      reorders_along_k(lanes_along_k && !has_plain_weights),
      strips(lanes_along_k ? strips_along_k(spec, tiling.rows) : strips_across(tiling, placement)),
      sets(lanes_along_k ? 1 : tiling.sets),
      sum_registers(uses_amx ? 0 : sets * tiling.rows * strips),
      holds_accumulators(isa.has_avx512 && !uses_amx && k_blocks_in_chunk > 1 &&
                         sum_registers + tiling.rows * strips +
                                 decoding_registers(strips, has_fp4_weights) <=
                             isa.registers()) {}

}  // namespace blockjit::x86
