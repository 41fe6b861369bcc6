#pragma once

#include <cstddef>
#include <cstdint>

#include <blockjit/spec.hpp>

#include "codegen/sizes.hpp"
#include "codegen/stage.hpp"

namespace blockjit {

/// The packed layout of weights for AVX2. It moves whole bytes, so it serves FP8 and FP4 alike.
///
/// Eight rows of the weights make a *strip*, and strips follow one another. A strip is a header
/// and then *quads*. A quad is 32 bytes: 4 consecutive bytes of each of the 8 rows, so that one
/// 32-bit lane belongs to one column of the output. Rows and bytes past the edge are zero.
///
/// A header starts with the strip's *NaN summary*: the bytewise maximum of `quad | 0x80` over its
/// quads, in which a lane holds a byte of 0xFF if its row has an E4M3 NaN.
struct PackedLayout {
  static constexpr int kStripRows = 8;
  static constexpr int kLaneBytes = 4;
  static constexpr int kQuadBytes = 32;
  /// A whole cache line, which also keeps strips of a power-of-two K out of one another's sets.
  static constexpr int kHeaderBytes = 64;
  static constexpr int kRowMultiple = 32;

  std::int64_t n = 0;
  std::int64_t row_bytes = 0;

  static PackedLayout of(const GemmSpec& spec) {
    return {.n = spec.n, .row_bytes = bytes_of(spec.b.element(), spec.k)};
  }

  [[nodiscard]] constexpr std::int64_t padded_row_bytes() const {
    return round_up(row_bytes, kRowMultiple);
  }
  [[nodiscard]] constexpr std::int64_t strips() const { return ceil_div(n, kStripRows); }
  [[nodiscard]] constexpr std::int64_t strip_bytes() const {
    return kHeaderBytes + padded_row_bytes() * kStripRows;
  }
  [[nodiscard]] constexpr std::int64_t bytes() const { return strips() * strip_bytes(); }

  /// Writes one strip of `codes` to its place in `strips`.
  void pack_strip(const RawMatrix& codes, std::int64_t strip, std::byte* strips) const;
};

}  // namespace blockjit
