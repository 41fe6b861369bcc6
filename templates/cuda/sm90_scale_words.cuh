// How one warp fetches a step's one-byte scales into registers, in *words* of four.
//
// The loads start before the warp waits for its stage to be free, and nothing uses them until then.
// So they run in the background, as `cp.async` would if it could move single bytes.

// Each of kRows rows has kWordsInRow words, and the lanes take them in turn. A lane has kRegisters
// loads in flight. If it has more words than that, the later ones are fetched in `finish`.
template <typename F, int kRows, int kWordsInRow, int kRegisters>
class ScaleWords {
  static constexpr int kWords = kRows * kWordsInRow;
  static constexpr int kTurns = ceil_div(kWords, 32);
  // A word that is not aligned takes four loads.
  template <bool kAligned>
  static constexpr int kBatch = least(kTurns, kAligned ? kRegisters : kRegisters / 4);

 public:
  // Whether each word of the step that starts at `first_col` is whole, and can be read at once.
  INLINE static bool are_aligned(const TileRows& source, u32 first_col) {
    return first_col + 4 * kWordsInRow <= kScaleCols<F> && are_scales_in_words<F>(source.scales);
  }

  // Past the edges, where elements are zero, the last scale repeats.
  template <bool kAligned>
  INLINE void start(const TileRows& source, u32 first_col, u32 first_word = lane()) {
    const u32 col = first_col + lane() % kWordsInRow * 4;
#pragma unroll
    for (int turn = 0; turn < kBatch<kAligned>; ++turn) {
      const u32 row = source.clamped((first_word + 32 * turn) / kWordsInRow);
      if constexpr (kAligned) {
        // The later steps' scales come along, so that few loads wait for memory.
        asm volatile("ld.global.L2::256B.b32 %0, [%1];"
                     : "=r"(loaded_[turn])
                     : "l"(scale_address<F>(source.scales, row, col)));
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          loaded_[4 * turn + i] = load_bits<F::kScale>(
              scale_address<F>(source.scales, row, min(col + i, kScaleCols<F> - 1U)));
        }
      }
    }
  }

  // Calls `keep(index, word)` for each of the lane's words, which are numbered row by row.
  template <bool kAligned, typename Keep>
  INLINE void finish(const TileRows& source, u32 first_col, const Keep& keep) {
    static_assert(kTurns % kBatch<kAligned> == 0);
#pragma unroll 1
    for (int turn = 0; turn < kTurns; turn += kBatch<kAligned>) {
      const u32 first_word = 32 * turn + lane();
      if (turn > 0) start<kAligned>(source, first_col, first_word);
#pragma unroll
      for (int i = 0; i < kBatch<kAligned>; ++i) {
        if (kWords % 32 == 0 || first_word + 32 * i < kWords)
          keep(first_word + 32 * i, word<kAligned>(i));
      }
    }
  }

 private:
  template <bool kAligned>
  INLINE u32 word(int turn) const {
    if constexpr (kAligned) return loaded_[turn];
    const u32* const bytes = &loaded_[4 * turn];
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | bytes[3] << 24;
  }

  u32 loaded_[4 * kBatch<false>];
};
