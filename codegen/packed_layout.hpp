#pragma once

#include <cstddef>
#include <cstdint>

#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>

#include "codegen/sizes.hpp"
#include "codegen/stage.hpp"

namespace blockjit {

/// The packed layout of weights. It moves whole bytes, so it serves every type alike.
///
/// As many rows of the weights as a vector has lanes make a *strip*, and strips follow one another.
/// A strip is a header and then *quads*. A quad is one vector: 4 consecutive bytes of each row, so
/// that one 32-bit lane belongs to one column of the output. Rows and bytes past the edge are zero.
///
/// A header starts with the strip's *NaN summary*: the bytewise maximum of `quad | 0x80` over its
/// quads, in which a lane holds a byte of 0xFF if its row has an E4M3 NaN.
struct PackedLayout {
  static constexpr int kLaneBytes = 4;
  /// A whole cache line, which also keeps strips of a power-of-two K out of one another's sets.
  static constexpr int kHeaderBytes = 64;
  static constexpr int kRowMultiple = 32;

  std::int64_t n = 0;
  std::int64_t row_bytes = 0;
  int strip_rows = 0;
  int item_bytes = 1;  ///< See `RawMatrix` for items.

  static PackedLayout of(DType element, std::int64_t n, std::int64_t k, Target target);
  static PackedLayout of(const GemmSpec& spec, Target target) {
    return of(spec.b.element(), spec.n, spec.k, target);
  }

  [[nodiscard]] constexpr std::int64_t padded_row_bytes() const {
    return round_up(row_bytes, kRowMultiple);
  }
  [[nodiscard]] constexpr std::int64_t strips() const { return ceil_div(n, strip_rows); }
  [[nodiscard]] constexpr std::int64_t strip_bytes() const {
    return kHeaderBytes + padded_row_bytes() * strip_rows;
  }
  [[nodiscard]] constexpr std::int64_t bytes() const { return strips() * strip_bytes(); }

  /// Writes one strip of `codes` to its place in `strips`.
  void pack_strip(const RawMatrix& codes, std::int64_t strip, std::byte* strips) const;
  /// Writes that strip's rows of `codes` back.
  void unpack_strip(const std::byte* strips, std::int64_t strip, const RawMatrix& codes) const;
};

}  // namespace blockjit
