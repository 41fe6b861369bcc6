// The tensors in a template's `Args`. Every template has this header already.
//
// It also has the enum `Type`, with a name for each dtype, such as `blockjit::bf16`, and the type
// `Format` of common/format.hpp.
#pragma once

#include "templates/common/format.hpp"
#include "templates/common/tensor_argument.hpp"

/// Marks a function of your own that a GPU's template, a CPU's template or both may call.
#ifdef __CUDACC__
#define BLOCKJIT_INLINE __device__ __forceinline__
#else
#define BLOCKJIT_INLINE [[gnu::always_inline]] inline
#endif

namespace blockjit {

// For the types u8 to u64, and for ceil_div, round_up, least, greatest, bits_of and encoding_of.
using namespace common;

namespace detail {

template <bool kCondition, typename IfSo, typename IfNot>
struct Choose {
  using Result = IfSo;
};
template <typename IfSo, typename IfNot>
struct Choose<false, IfSo, IfNot> {
  using Result = IfNot;
};
template <bool kCondition, typename IfSo, typename IfNot>
using Either = typename Choose<kCondition, IfSo, IfNot>::Result;

}  // namespace detail

/// How an element lies in memory: as a `float`, an `int`, a `long` or a `signed char` where C++ has
/// the type, and otherwise as its bits. One item of e2m1 is a byte that holds two elements, with
/// the even one in its low half.
template <Type kType>
using Item = detail::Either<
    kType == f32, float,
    detail::Either<kType == int32, int,
                   detail::Either<kType == int64, long,
                                  detail::Either<kType == int8, signed char,
                                                 detail::Either<bits_of(kType) == 16, u16, u8>>>>>;

/// The items that hold `count` elements.
template <Type kType>
BLOCKJIT_INLINE constexpr long items_of(long count) {
  return bits_of(kType) == 4 ? count / 2 : count;
}

/// One tensor of a call, with the members `data`, `shape` and `strides`. The elements of a row are
/// always next to one another. So are the rows, unless the tensor is declared `strided`.
template <typename ItsFormat, int kRank, bool kIsWritten>
struct Tensor
    : TensorArgument<
          detail::Either<kIsWritten, Item<ItsFormat::kElement>, const Item<ItsFormat::kElement>>> {
  using Format = ItsFormat;
  static constexpr Type kType = ItsFormat::kElement;

  /// The first item of a row of a matrix.
  BLOCKJIT_INLINE auto* row(long i) const {
    static_assert(kRank == 2, "row(i) is for a tensor with two extents");
    return this->data + i * this->strides[0];
  }

  /// The same in matrix `i` of a stack.
  BLOCKJIT_INLINE auto* row(long i, long j) const {
    static_assert(kRank == 3, "row(i, j) is for a tensor with three extents");
    return this->data + i * this->strides[0] + j * this->strides[1];
  }
};

}  // namespace blockjit
