#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <blockjit/tensor_view.hpp>

#include "runtime/base/posix.hpp"

namespace blockjit::test {

/// The end of a buffer that touches its guard page. Only a whole number of pages can touch both.
enum class Flush { start, end };

/// Memory between two pages that fault, since sanitizers cannot see into generated code. It starts
/// as 0xFF, which is a NaN of every type, and so does the slack at its other end.
class GuardedBytes {
 public:
  GuardedBytes(std::size_t size, Flush flush);

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  /// The bytes and the slack.
  [[nodiscard]] std::span<std::byte> pages() const { return pages_; }

 private:
  Mapping mapping_;
  std::span<std::byte> pages_;
  std::span<std::byte> bytes_;
};

/// How a matrix's elements are spaced.
enum class Spacing { dense, aligned_rows, padded_rows, transposed, spread, reversed };

/// A matrix in guarded memory, which its copies share. FP4 is padded where it cannot be spread.
class GuardedMatrix {
 public:
  GuardedMatrix(DType type, std::int64_t rows, std::int64_t cols, Spacing spacing = Spacing::dense,
                Flush flush = Flush::end);

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t cols() const { return cols_; }
  [[nodiscard]] TensorView view() const;
  /// The first row, with a rank of 1.
  [[nodiscard]] TensorView vector() const;

  [[nodiscard]] std::uint32_t bits(std::int64_t row, std::int64_t col) const;
  [[nodiscard]] double value(std::int64_t row, std::int64_t col) const;
  void set_bits(std::int64_t row, std::int64_t col, std::uint32_t bits);
  void set(std::int64_t row, std::int64_t col, double value);

  /// Sets every element to `bits_at(row, col)`.
  template <typename Bits>
  void fill(const Bits& bits_at) {
    // The weights of a real layer are worth a shorter way.
    const bool are_bytes = traits(type_).bits == 8;
    const std::int64_t row_stride = strides_[0];
    const std::int64_t col_stride = strides_[1];
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t col = 0; col < cols_; ++col) {
        const std::uint32_t bits = bits_at(row, col);
        if (are_bytes) {
          origin_[row * row_stride + col * col_stride] = static_cast<std::byte>(bits);
        } else {
          set_bits(row, col, bits);
        }
      }
    }
  }

  /// Empty if `other`, which has the same spacing, has the same bytes in and around its elements.
  [[nodiscard]] std::string difference_from(const GuardedMatrix& other) const;

  /// Whether every byte, in the elements and around them, is still 0xFF.
  [[nodiscard]] bool is_untouched() const;
  /// Sets the elements back to 0xFF, and leaves the bytes around them as they are.
  void erase();

 private:
  DType type_;
  std::int64_t rows_;
  std::int64_t cols_;
  Dims strides_;
  std::shared_ptr<const GuardedBytes> memory_;
  std::byte* origin_;
};

}  // namespace blockjit::test
