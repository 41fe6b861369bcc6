#include "codegen/packed_layout.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace blockjit {

void PackedLayout::pack_strip(const RawMatrix& codes, std::int64_t strip, std::byte* strips) const {
  auto* const header = reinterpret_cast<std::uint8_t*>(strips + strip * strip_bytes());
  std::uint8_t* const quads = header + kHeaderBytes;
  const std::int64_t rows = std::min<std::int64_t>(kStripRows, n - strip * kStripRows);
  const auto* const first =
      static_cast<const std::uint8_t*>(codes.data) + strip * kStripRows * codes.row_stride;

  const std::int64_t whole_quads =
      rows == kStripRows && codes.col_stride == 1 ? row_bytes / kLaneBytes : 0;
  const std::int64_t row_stride = codes.row_stride;
  for (std::int64_t quad = 0; quad < whole_quads; ++quad) {
    for (std::int64_t row = 0; row < kStripRows; ++row) {
      std::memcpy(quads + quad * kQuadBytes + row * kLaneBytes,
                  first + row * row_stride + quad * kLaneBytes, kLaneBytes);
    }
  }
  std::fill(quads + whole_quads * kQuadBytes, header + strip_bytes(), 0);
  for (std::int64_t i = whole_quads * kLaneBytes; i < row_bytes; ++i) {
    for (std::int64_t row = 0; row < rows; ++row) {
      quads[i / kLaneBytes * kQuadBytes + row * kLaneBytes + i % kLaneBytes] =
          first[row * row_stride + i * codes.col_stride];
    }
  }

  std::array<std::uint8_t, kHeaderBytes> summary{};
  for (const std::uint8_t* quad = quads; quad != header + strip_bytes(); quad += kQuadBytes) {
    for (int i = 0; i < kQuadBytes; ++i) {
      summary[i] = std::max<std::uint8_t>(summary[i], quad[i] | 0x80);
    }
  }
  std::ranges::copy(summary, header);
}

}  // namespace blockjit
