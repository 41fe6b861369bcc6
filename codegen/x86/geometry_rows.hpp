#pragma once

#include "codegen/packed_layout.hpp"
#include "codegen/x86/geometry_main_loop.hpp"

namespace blockjit::x86 {

/// How the prepare stage lays out the activations in scratch.
///
/// A *prepared row* is one chunk of one row. For each K block it has the values, in the type that
/// is multiplied, and then their scale. Prepared rows lie in the order in which the main loop reads
/// them: by block of rows, then by chunk, then by row.
struct PreparedLayout {
  PreparedLayout(const GemmSpec& spec, const Tiling& tiling, const MainLoopShape& loop,
                 const Isa& isa)
      : chunks(static_cast<int>(ceil_div(spec.k, kChunk))),
        has_scales(spec.a.scaled() ? !loop.scales_activations
                                   : loop.has_fp8_as_f32 || loop.uses_shifts) {
    if (loop.uses_bf16) value_bytes = 2;
    if (loop.uses_int8) value_bytes = 1;
    scale_offset = loop.k_block * value_bytes;
    correction_offset = scale_offset + kFloatBytes;
    // The scale is padded, so that the next K block's vectors are aligned too.
    const bool loads_whole_vectors = loop.uses_amx || tiling.block_rows <= kMostRowsAlongK;
    const int padded_scale = loads_whole_vectors ? isa.vector_bytes() : kYmmBytes;
    k_block_bytes = loop.uses_int8 ? correction_offset + kFloatBytes
                                   : scale_offset + (has_scales ? padded_scale : 0);
    row_bytes = loop.k_blocks_in_chunk * k_block_bytes;
  }

  int chunks;
  /// Plain floats may get scales too, to make room for a decoder's factor: see activations_f32.cpp.
  bool has_scales;
  int value_bytes = kFloatBytes;
  /// From the start of a K block. Only integers have a correction: see multiplier_integer.cpp.
  int scale_offset;
  int correction_offset;
  int k_block_bytes;
  int row_bytes;
};

/// One row of the weights. The main loop counts its place along K in these bytes.
struct WeightRow {
  WeightRow(const GemmSpec& spec, const Isa& isa)
      : type(spec.b.element()),
        bytes(bytes_for(spec.k)),
        packed{.n = spec.n, .row_bytes = bytes, .strip_rows = isa.lanes()},
        padded_bytes(static_cast<int>(packed.padded_row_bytes())),
        end(is_fp4(type) ? bytes : padded_bytes) {}

  [[nodiscard]] int bytes_for(std::int64_t codes) const {
    return static_cast<int>(bytes_of(type, codes));
  }

  DType type;
  int bytes;
  PackedLayout packed;
  int padded_bytes;
  /// Where multiplying stops. FP8 runs into the zeros that pad a row. FP4 has whole blocks, and
  /// needs none.
  int end;
};

}  // namespace blockjit::x86
