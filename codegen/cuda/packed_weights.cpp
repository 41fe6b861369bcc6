#include "codegen/cuda/packed_weights.hpp"

#include <array>
#include <bit>
#include <limits>

#include "codegen/plan.hpp"
#include "templates/common/gpu_packing.hpp"

namespace blockjit::cuda {
namespace {

using common::kBandRows;

/// For each of a word's four bytes of FP4 codes, where its bits go when they are packed.
constexpr auto kPackedBits = [] {
  std::array<std::array<std::uint32_t, 256>, 4> table{};
  for (int packed_bit = 0; packed_bit < 32; ++packed_bit) {
    const int plain_bit = std::countr_zero(common::unpacked_fp4_word(1U << packed_bit));
    for (unsigned byte = 0; byte < 256; ++byte)
      table.at(plain_bit / 8).at(byte) |= (byte >> plain_bit % 8 & 1) << packed_bit;
  }
  return table;
}();

std::uint32_t packed_fp4_word(std::uint64_t codes) {
  std::uint32_t word = 0;
  for (int i = 0; i < 4; ++i) word |= kPackedBits[i][codes >> 8 * i & 0xFF];
  return word;
}

/// Adding 1 to a magnitude carries into its top bit only for a NaN.
bool has_e4m3_nan(std::uint64_t codes) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  return (((codes & 0x7F * kOnes) + kOnes) & 0x80 * kOnes) != 0;
}

std::uint64_t read_run(const RawMatrix& codes, std::int64_t row, std::int64_t first, int bytes) {
  if (codes.col_stride == 1 && bytes == 8) return item_at<std::uint64_t>(codes, row, first);
  if (codes.col_stride == 1 && bytes == 4) return item_at<std::uint32_t>(codes, row, first);
  std::uint64_t run = 0;
  for (int i = 0; i < bytes; ++i)
    run |= std::uint64_t{item_at<std::uint8_t>(codes, row, first + i)} << 8 * i;
  return run;
}

}  // namespace

PackedMatrix::PackedMatrix(DType element, std::int64_t n, std::int64_t k, Target target)
    : element_(element), n_(n), k_(k), has_fragments_(packs_fragments(target)) {}

std::int64_t PackedMatrix::codes_offset() const {
  return round_up(common::kRowFactorsOffset + bytes_of(f32, n_), 256);
}

std::int64_t PackedMatrix::row_stride() const {
  return bytes_of(element_, round_up(k_, common::kPackedStep));
}

std::int64_t PackedMatrix::bands() const { return ceil_div(n_, kBandRows); }

std::int64_t PackedMatrix::bytes() const {
  return codes_offset() + bands() * kBandRows * row_stride();
}

std::uint64_t PackedMatrix::tag() const {
  // Another release may have another layout. The fields below it do not overlap.
  static const std::uint64_t release = std::hash<std::string_view>{}(generator_hash());
  const std::uint64_t kind = (has_fragments_ ? 2 : 0) + (element_ == e2m1 ? 1 : 0);
  return release ^ (kind << 56 | static_cast<std::uint64_t>(k_ << 31 | n_));
}

RawMatrix PackedMatrix::codes_in(const std::byte* packed) const {
  return RawMatrix{.data = packed, .row_stride = row_stride(), .col_stride = 1}.moved(
      codes_offset());
}

template <typename Body>
void PackedMatrix::each_run(std::int64_t band, const Body& body) const {
  const int bits = traits(element_).bits;
  const std::int64_t row_bytes = bytes_of(element_, k_);
  const std::int64_t start = codes_offset();
  const std::int64_t stride = row_stride();
  for (std::int64_t row = band * kBandRows; row < std::min((band + 1) * kBandRows, n_); ++row) {
    for (std::int64_t col = 0; col < k_; col += 8) {
      const std::int64_t first = col / 8 * bits;
      body(row, first, static_cast<int>(std::min<std::int64_t>(row_bytes - first, bits)),
           start + (has_fragments_ ? common::fragment_offset(bits, k_, row, col)
                                   : row * stride + first));
    }
  }
}

void PackedMatrix::pack_band(const RawMatrix& codes, std::int64_t band, std::byte* packed) const {
  std::array<float, kBandRows> factors{};
  factors.fill(1);
  each_run(band, [&](std::int64_t row, std::int64_t first, int bytes, std::int64_t offset) {
    const std::uint64_t run = read_run(codes, row, first, bytes);
    if (element_ == e4m3) {
      if (has_e4m3_nan(run)) factors[row % kBandRows] = std::numeric_limits<float>::quiet_NaN();
      std::memcpy(packed + offset, &run, sizeof run);
    } else {
      const auto word = has_fragments_ ? packed_fp4_word(run) : static_cast<std::uint32_t>(run);
      std::memcpy(packed + offset, &word, sizeof word);
    }
  });
  const std::int64_t first_row = band * kBandRows;
  std::memcpy(packed + common::kRowFactorsOffset + bytes_of(f32, first_row), factors.data(),
              bytes_of(f32, std::min<std::int64_t>(n_ - first_row, kBandRows)));
  if (band != 0) return;
  const std::uint64_t own_tag = tag();
  std::memcpy(packed, &own_tag, sizeof own_tag);
}

void PackedMatrix::unpack_band(const std::byte* packed, std::int64_t band,
                               const RawMatrix& codes) const {
  each_run(band, [&](std::int64_t row, std::int64_t first, int bytes, std::int64_t offset) {
    std::uint64_t run = 0;
    std::memcpy(&run, packed + offset, traits(element_).bits);
    if (element_ == e2m1 && has_fragments_) run = common::unpacked_fp4_word(run);
    for (int i = 0; i < bytes; ++i) *codes.at(row, first + i) = static_cast<char>(run >> 8 * i);
  });
}

}  // namespace blockjit::cuda
