// The vocabulary of every template. A program is this file, then the constants that codegen/cuda/
// writes for one spec, then the templates that the op needs. None of them includes anything.

#define INLINE __device__ __forceinline__

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

enum Type { none, f32, f16, bf16, e4m3, e2m1, e8m0 };

__host__ __device__ constexpr int bits_of(Type type) {
  if (type == f32) return 32;
  if (type == f16 || type == bf16) return 16;
  return type == e2m1 ? 4 : 8;
}

template <Type kElementType, Type kScaleType, i64 kRows, int kCols, int kSwizzleRows>
struct Format {
  static constexpr Type kElement = kElementType;
  static constexpr Type kScale = kScaleType;
  static constexpr i64 kBlockRows = kRows;        // At most 2^31.
  static constexpr int kBlockCols = kCols;        // At most K.
  static constexpr int kTileRows = kSwizzleRows;  // 0 for a layout that has strides.
  static constexpr bool kIsNvfp4 = kScaleType == e4m3;
};

// codegen/stage.hpp has the same structs, and says what their fields mean.
struct Matrix {
  char* data;
  i64 row_stride;
  i64 col_stride;
};

struct Pass {
  char* scratch;
  i64 row_begin;
  i64 rows;
};

struct GemmBlock {
  Pass pass;
  Matrix a, a_scales, b, b_scales, out, bias, alpha;
  i64 packed;
};

struct CastBlock {
  Pass pass;
  Matrix plain, codes, scales, global_scale;
  i64 divides;
};

struct RelayoutBlock {
  Pass pass;
  Matrix in, out;
  i64 in_stride, out_stride;
};

template <typename T>
__host__ __device__ constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
__host__ __device__ constexpr T least(T first, T second) {
  return first < second ? first : second;
}

__host__ __device__ constexpr i64 common_divisor(i64 first, i64 second) {
  return second == 0 ? first : common_divisor(second, first % second);
}

// A stage's tasks are dealt out to however many blocks the runtime launched for this card.
#define FOR_EACH_TASK(task, tasks) for (i64 task = blockIdx.x; task < (tasks); task += gridDim.x)
