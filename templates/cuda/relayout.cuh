// Relayout from the Format In to Out. A task is 128 rows and 32 columns of one matrix's scales.
// A thread moves 4 columns of 4 rows that are 32 apart, which in the 128-row swizzle are adjacent.

#include "templates/common/relayout_block.hpp"

constexpr Type kScale = In::kScale;

// Whether the thread's 16 scales are one aligned 16-byte access.
template <typename F>
INLINE bool is_one_access(const RawMatrix& scales) {
  return F::kSwizzleRows == 128 && bits_of(kScale) == 8 &&
         reinterpret_cast<u64>(scales.data) % 16 == 0;
}

// Whether 4 scales of a row, from column c, are one aligned word.
template <typename F>
INLINE bool is_one_word(const RawMatrix& scales, const char* first, u32 c) {
  const bool are_adjacent =
      F::kSwizzleRows != 0 || (scales.col_stride == 1 && c + 4 <= kScaleCols<F>);
  return bits_of(kScale) == 8 && are_adjacent && reinterpret_cast<u64>(first) % 4 == 0;
}

// The 4 scales of a row from column c, with zeros for any that are padding.
struct FourScales {
  u32 scales[4] = {};

  INLINE void unpack(u32 word, u32 c) {
#pragma unroll
    for (int i = 0; i < 4; ++i) scales[i] = c + i < kScaleCols<In> ? word >> 8 * i & 0xFF : 0;
  }

  INLINE u32 word() const { return scales[0] | scales[1] << 8 | scales[2] << 16 | scales[3] << 24; }

  INLINE void load(const RawMatrix& in, u32 r, u32 c) {
    const char* first = scale_address<In>(in, r, c);
    if (is_one_word<In>(in, first, c)) return unpack(*reinterpret_cast<const u32*>(first), c);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (c + i < kScaleCols<In>) scales[i] = load_bits<kScale>(scale_address<In>(in, r, c + i));
    }
  }

  INLINE void store(const RawMatrix& out, u32 r, u32 c) const {
    char* first = scale_address<Out>(out, r, c);
    if (is_one_word<Out>(out, first, c)) return store_bits<f32>(first, word());
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (Out::kSwizzleRows == 0 && c + i >= kScaleCols<Out>) break;
      store_bits<kScale>(scale_address<Out>(out, r, c + i), scales[i]);
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads) relayout(RelayoutBlock args, i64 tasks) {
  begin_kernel();
  constexpr int kTasksAcross = ceil_div(kScaleCols<In>, 32);
  constexpr u32 kRowMultiple = Out::kSwizzleRows == 0 ? 1 : Out::kSwizzleRows;
  const u32 rows = ceil_div(args.pass.rows, In::kBlockRows);
  const u32 out_rows = ceil_div(rows, kRowMultiple) * kRowMultiple;
  const u32 bands = ceil_div(rows, 128U);

  FOR_EACH_TASK(task, tasks) {
    const i64 matrix = task / kTasksAcross / bands;
    const u32 r = task / kTasksAcross % bands * 128 + threadIdx.x / 8;
    const u32 c = task % kTasksAcross * 32 + threadIdx.x % 8 * 4;
    if (c >= kScaleCols<In>) continue;
    RawMatrix in = args.in;
    RawMatrix out = args.out;
    in.data = in.bytes() + matrix * args.in_stride;
    out.data = out.bytes() + matrix * args.out_stride;

    FourScales quarters[4];
    uint4 together{};
    if (is_one_access<In>(in))
      together = *reinterpret_cast<const uint4*>(scale_address<In>(in, r, c));
    const u32 words[4] = {together.x, together.y, together.z, together.w};
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      if (r + 32 * quarter >= rows) break;
      if (is_one_access<In>(in)) {
        quarters[quarter].unpack(words[quarter], c);
      } else {
        quarters[quarter].load(in, r + 32 * quarter, c);
      }
    }

    if (is_one_access<Out>(out)) {
      *reinterpret_cast<uint4*>(scale_address<Out>(out, r, c)) = {
          quarters[0].word(), quarters[1].word(), quarters[2].word(), quarters[3].word()};
      continue;
    }
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      if (r + 32 * quarter < out_rows) quarters[quarter].store(out, r + 32 * quarter, c);
    }
  }
}
