#include "codegen/packed_layout.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "codegen/target_table.hpp"

namespace blockjit {
namespace {

constexpr int kNarrowStrip = 8;
constexpr int kWideStrip = 16;

/// Where byte `index` of a dense row lies in a row of `codes`.
std::int64_t offset_in_row(const PackedLayout& layout, const RawMatrix& codes, std::int64_t index) {
  return index / layout.item_bytes * codes.col_stride + index % layout.item_bytes;
}

template <int StripRows>
void pack_rows(const PackedLayout& layout, const RawMatrix& codes, std::int64_t strip,
               std::byte* strips) {
  constexpr int kLaneBytes = PackedLayout::kLaneBytes;
  constexpr int kQuadBytes = StripRows * kLaneBytes;
  auto* const header = reinterpret_cast<std::uint8_t*>(strips + strip * layout.strip_bytes());
  std::uint8_t* const quads = header + PackedLayout::kHeaderBytes;
  std::uint8_t* const end = header + layout.strip_bytes();
  const std::int64_t rows = std::min<std::int64_t>(StripRows, layout.n - strip * StripRows);
  const auto* const first =
      static_cast<const std::uint8_t*>(codes.data) + strip * StripRows * codes.row_stride;

  const std::int64_t whole_quads = rows == StripRows && codes.col_stride == layout.item_bytes
                                       ? layout.row_bytes / kLaneBytes
                                       : 0;
  const std::int64_t row_stride = codes.row_stride;
  for (std::int64_t quad = 0; quad < whole_quads; ++quad) {
    for (std::int64_t row = 0; row < StripRows; ++row) {
      std::memcpy(quads + quad * kQuadBytes + row * kLaneBytes,
                  first + row * row_stride + quad * kLaneBytes, kLaneBytes);
    }
  }
  std::fill(quads + whole_quads * kQuadBytes, end, 0);
  for (std::int64_t i = whole_quads * kLaneBytes; i < layout.row_bytes; ++i) {
    for (std::int64_t row = 0; row < rows; ++row) {
      quads[i / kLaneBytes * kQuadBytes + row * kLaneBytes + i % kLaneBytes] =
          first[row * row_stride + offset_in_row(layout, codes, i)];
    }
  }

  std::array<std::uint8_t, PackedLayout::kHeaderBytes> summary{};
  for (const std::uint8_t* quad = quads; quad != end; quad += kQuadBytes) {
    for (int i = 0; i < kQuadBytes; ++i) {
      summary[i] = std::max<std::uint8_t>(summary[i], quad[i] | 0x80);
    }
  }
  std::ranges::copy(summary, header);
}

}  // namespace

PackedLayout PackedLayout::of(DType element, std::int64_t n, std::int64_t k, Target target) {
  return {.n = n,
          .row_bytes = bytes_of(element, k),
          .strip_rows = has_feature(target, Feature::avx512f) ? kWideStrip : kNarrowStrip,
          .item_bytes = byte_size(element)};
}

void PackedLayout::pack_strip(const RawMatrix& codes, std::int64_t strip, std::byte* strips) const {
  const auto pack = strip_rows == kWideStrip ? pack_rows<kWideStrip> : pack_rows<kNarrowStrip>;
  pack(*this, codes, strip, strips);
}

void PackedLayout::unpack_strip(const std::byte* strips, std::int64_t strip,
                                const RawMatrix& codes) const {
  const std::int64_t quad_bytes = std::int64_t{strip_rows} * kLaneBytes;
  const std::int64_t whole_quads = codes.col_stride == item_bytes ? row_bytes / kLaneBytes : 0;
  const std::int64_t first = strip * strip_rows;
  for (std::int64_t row = first; row < std::min(first + strip_rows, n); ++row) {
    const std::byte* const lane =
        strips + strip * strip_bytes() + kHeaderBytes + (row - first) * kLaneBytes;
    auto* const to =
        static_cast<std::byte*>(const_cast<void*>(codes.data)) + row * codes.row_stride;
    for (std::int64_t quad = 0; quad < whole_quads; ++quad)
      std::memcpy(to + quad * kLaneBytes, lane + quad * quad_bytes, kLaneBytes);
    for (std::int64_t i = whole_quads * kLaneBytes; i < row_bytes; ++i)
      to[offset_in_row(*this, codes, i)] = lane[i / kLaneBytes * quad_bytes + i % kLaneBytes];
  }
}

}  // namespace blockjit
