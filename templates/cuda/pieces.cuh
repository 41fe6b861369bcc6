// A *piece* is the kPiece consecutive elements that one thread moves at once. For aligned views
// that is 8, so neighbouring threads make 16-byte accesses to neighbouring addresses. Otherwise it
// is one element, or one pair of FP4.

#include "templates/common/cast_block.hpp"

template <Type kType>
struct Piece {
  static constexpr int kBits = bits_of(kType);
  static constexpr int kWords = ceil_div(kPiece * kBits, 32);
  // The elements that a column stride steps over.
  static constexpr int kItemElements = kBits == 4 ? 2 : 1;

  u32 words[kWords];

  INLINE void load(const RawMatrix& matrix, i64 row, int col) {
    if constexpr (kPiece == 8) {
      const char* from = dense_address(matrix, row, col);
      if constexpr (kWords == 1) words[0] = *reinterpret_cast<const u32*>(from);
      if constexpr (kWords == 2) {
        const uint2 two = *reinterpret_cast<const uint2*>(from);
        words[0] = two.x, words[1] = two.y;
      }
#pragma unroll
      for (int i = 0; i + 4 <= kWords; i += 4) {
        const uint4 four = *reinterpret_cast<const uint4*>(from + 4 * i);
        words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
      }
    } else {
      clear();
#pragma unroll
      for (int i = 0; i < kPiece; i += kItemElements) {
        words[i * kBits / 32] |= load_bits<kType>(address<kType>(matrix, row, col + i))
                                 << i * kBits % 32;
      }
    }
  }

  INLINE void store(const RawMatrix& matrix, i64 row, int col) const {
    if constexpr (kPiece == 8) {
      char* to = dense_address(matrix, row, col);
      if constexpr (kWords == 1) *reinterpret_cast<u32*>(to) = words[0];
      if constexpr (kWords == 2) *reinterpret_cast<uint2*>(to) = {words[0], words[1]};
#pragma unroll
      for (int i = 0; i + 4 <= kWords; i += 4) {
        *reinterpret_cast<uint4*>(to + 4 * i) = {words[i], words[i + 1], words[i + 2],
                                                 words[i + 3]};
      }
    } else {
      store_items(matrix, row, col);
    }
  }

  // Slower than `store`, but right for any strides and alignment.
  INLINE void store_items(const RawMatrix& matrix, i64 row, int col) const {
#pragma unroll
    for (int i = 0; i < kPiece; i += kItemElements) {
      store_bits<kType>(address<kType>(matrix, row, col + i), bits(i));
    }
  }

  INLINE void clear() {
#pragma unroll
    for (u32& word : words) word = 0;
  }

  // Element i in the low bits. The higher bits are those of later elements.
  INLINE u32 bits(int i) const { return words[i * kBits / 32] >> i * kBits % 32; }

  INLINE float value(int i) const {
    if constexpr (kType == e4m3)
      return decode<f16>(e4m3_pair<f16>(words[i / 4], i / 2 % 2) >> 16 * (i % 2));
    if constexpr (kType == e2m1)
      return decode<f16>(e2m1_pair<f16>(words[0], i / 2) >> 16 * (i % 2));
    return decode<kType>(bits(i));
  }

  INLINE void set(const float (&values)[kPiece]) {
    clear();
    if constexpr (kType == f32 || kPiece == 1) {
#pragma unroll
      for (int i = 0; i < kPiece; ++i) words[i] = encode<kType>(values[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kPiece; i += 2) {
        words[i * kBits / 32] += encode_two<kType>(values[i], values[i + 1]) << i * kBits % 32;
      }
    }
  }

  INLINE static char* dense_address(const RawMatrix& matrix, i64 row, int col) {
    return matrix.bytes() + row * matrix.row_stride + col / 8 * kBits;
  }
};

// The task of a stage that need not follow the blocks: kTaskRows by kTaskCols elements. In each
// *turn*, every thread takes one piece of it.
struct Patch {
  static constexpr int kPiecesAcross = kTaskCols / kPiece;
  static constexpr int kTurns = ceil_div(kTaskRows * kPiecesAcross, kThreads);

  i64 first_row;
  int first_col;
  int rows;

  INLINE Patch(const Pass& pass, u64 task) {
    constexpr int kTasksAcross = ceil_div(kK, kTaskCols);
    first_row = task / kTasksAcross * kTaskRows;
    first_col = task % kTasksAcross * kTaskCols;
    rows = least<i64>(pass.rows - first_row, kTaskRows);
  }

  // Whether this thread has a piece in one turn, and where.
  INLINE bool find(int turn, i64& row, int& col) const {
    const u32 piece = turn * kThreads + threadIdx.x;
    const int down = piece / kPiecesAcross;
    row = first_row + down;
    col = first_col + piece % kPiecesAcross * kPiece;
    return down < rows && col < kK;
  }
};
