#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/sizes.hpp"
#include "codegen/stage.hpp"

namespace blockjit {

/// The packed layout of E4M3 weights [n,k] for AVX2.
///
/// Eight rows of the weights make a *strip*, and strips follow one another. A strip is a header
/// and then *quads*. A quad is 32 bytes: 4 consecutive codes of each of the 8 rows, so that one
/// 32-bit lane belongs to one column of the output. Rows and codes past the edge are zero.
///
/// A header starts with the strip's *NaN summary*: the bytewise maximum of `quad | 0x80` over its
/// quads, in which a lane holds a byte of 0xFF if its row has a NaN.
struct PackedLayout {
  static constexpr int kStripRows = 8;
  static constexpr int kQuadCodes = 4;
  static constexpr int kQuadBytes = 32;
  /// A whole cache line, which also keeps strips of a power-of-two K out of one another's sets.
  static constexpr int kHeaderBytes = 64;
  static constexpr int kKMultiple = 32;

  std::int64_t n = 0;
  std::int64_t k = 0;

  [[nodiscard]] constexpr std::int64_t padded_k() const { return round_up(k, kKMultiple); }
  [[nodiscard]] constexpr std::int64_t strips() const { return ceil_div(n, kStripRows); }
  [[nodiscard]] constexpr std::int64_t strip_bytes() const {
    return kHeaderBytes + padded_k() * kStripRows;
  }
  [[nodiscard]] constexpr std::int64_t bytes() const { return strips() * strip_bytes(); }

  /// Writes one strip of `codes` to its place in `strips`.
  void pack_strip(const RawMatrix& codes, std::int64_t strip, std::byte* strips) const;
};

}  // namespace blockjit
