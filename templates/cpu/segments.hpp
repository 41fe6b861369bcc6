// A *segment* is a run of elements in one row of a matrix. Hot loops see it as a pointer to whole
// vectors. One that is strided, or that ends inside a vector, goes through a buffer, so no loop
// reads or writes outside a view.
#pragma once

#include "templates/common/arguments.hpp"
#include "templates/cpu/elements.hpp"

namespace blockjit::cpu {

/// Memory on a task's stack.
template <typename T, Size kCount>
struct alignas(64) Buffer {
  T data[kCount];  // NOLINT(modernize-avoid-c-arrays): the templates have no standard library.
};

/// The length of the piece at `at`, when `whole` is cut into pieces of `size`. If the caller knows
/// that all are whole, it is a constant, and loops over it need no remainder.
inline Size piece_length(Size whole, Size at, Size size, bool all_are_whole = false) {
  return all_are_whole ? size : least(whole - at, size);
}

/// The bytes of `count` elements.
inline Size bytes_of(const Encoding& type, Size count) {
  return type.bits == 4 ? count / 2 : count * (type.bits / 8);
}

// See `RawMatrix` for items.
inline Size item_bytes(const Encoding& type) { return ceil_div(type.bits, 8); }
inline Size items_of(const Encoding& type, Size count) {
  return type.bits == 4 ? count / 2 : count;
}

/// `memcpy` for a `size` that is a constant, so that LLVM never calls the library's.
inline void copy_constant(void* to, const void* from, Size size) {
  __builtin_memcpy(to, from, size);
}

/// Copies `count` items of a constant size, which lie `to_step` and `from_step` bytes apart.
inline void copy_items(char* to, i64 to_step, const char* from, i64 from_step, Size size,
                       Size count) {
  for (Size i = 0; i < count; ++i) copy_constant(to + i * to_step, from + i * from_step, size);
}

/// For a multiple of 32 bytes.
inline void zero_bytes(void* to, Size bytes) {
  for (Size i = 0; i < bytes / sizeof(Bytes); ++i)
    store(static_cast<char*>(to) + i * sizeof(Bytes), Bytes(0));
}

/// Copies `count` elements. If both sides are dense, that goes 32 and then 8 bytes at a time.
inline void copy_elements(const Encoding& type, char* to, i64 to_step, const char* from,
                          i64 from_step, Size count) {
  const Size size = item_bytes(type);
  if (static_cast<Size>(to_step) != size || static_cast<Size>(from_step) != size) {
    copy_items(to, to_step, from, from_step, size, items_of(type, count));
    return;
  }
  const auto copy_runs = [&](Size done, Size run) {
    const Size runs = (bytes_of(type, count) - done) / run;
    copy_items(to + done, run, from + done, run, run, runs);
    return done + runs * run;
  };
  copy_runs(copy_runs(copy_runs(0, 32), 8), size);
}

/// Writes a vector of zeros after `count` elements.
inline void pad(const Encoding& type, char* buffer, Size count) {
  __builtin_memset(buffer + bytes_of(type, count), 0, bytes_of(type, kVectorLength));
}

struct Segment {
  Size row;
  Size col;
  Size count;
};

inline char* address(const Encoding& type, const RawMatrix& matrix, Size row, Size col) {
  return matrix.at(row, items_of(type, col));
}

/// Whether a loop over vectors may use a segment where it lies.
inline bool is_whole_vectors(const Encoding& type, const RawMatrix& matrix, Size count) {
  return static_cast<Size>(matrix.col_stride) == item_bytes(type) && count % kVectorLength == 0;
}

/// Copies a segment, and pads it. `buffer` must have room for a vector more.
inline void copy_to_buffer(const Encoding& type, const RawMatrix& matrix, const Segment& segment,
                           char* buffer) {
  copy_elements(type, buffer, item_bytes(type), address(type, matrix, segment.row, segment.col),
                matrix.col_stride, segment.count);
  pad(type, buffer, segment.count);
}

inline void copy_from_buffer(const Encoding& type, const RawMatrix& matrix, const Segment& segment,
                             const char* buffer) {
  copy_elements(type, address(type, matrix, segment.row, segment.col), matrix.col_stride, buffer,
                item_bytes(type), segment.count);
}

/// Where to read a segment: in place, or else from `buffer`.
inline const char* readable(const Encoding& type, const RawMatrix& matrix, const Segment& segment,
                            char* buffer) {
  if (is_whole_vectors(type, matrix, segment.count))
    return address(type, matrix, segment.row, segment.col);
  copy_to_buffer(type, matrix, segment, buffer);
  return buffer;
}

/// Where to write a segment. `commit` must follow, with the same arguments.
inline char* writable(const Encoding& type, const RawMatrix& matrix, const Segment& segment,
                      char* buffer) {
  return is_whole_vectors(type, matrix, segment.count)
             ? address(type, matrix, segment.row, segment.col)
             : buffer;
}

inline void commit(const Encoding& type, const RawMatrix& matrix, const Segment& segment,
                   const char* buffer) {
  if (!is_whole_vectors(type, matrix, segment.count))
    copy_from_buffer(type, matrix, segment, buffer);
}

}  // namespace blockjit::cpu
