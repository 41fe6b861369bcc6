// The warp-wide matrix instructions.

#include <cstring>
#include <optional>

#include "tests/cuda_sim/instructions/fragment_layouts.hpp"
#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

Action ldmatrix(Decoder& d) {
  for (const char* modifier : {"sync", "aligned", "m8n8", "b16"}) d.require(modifier);
  const int matrices = 1 << d.require_any({"x1", "x2", "x4"});
  const bool transposed = d.take("trans");
  const Space space = d.space();
  const std::vector<Slot> dests = d.dests(matrices);
  const Address address = d.address();
  d.meet(Meeting::kHere);
  return [=](Warp& warp, LaneMask lanes) {
    warp.require_all_lanes(lanes);
    std::array<std::array<uint16_t, 8>, kLanes> rows;
    for (int lane = 0; lane < 8 * matrices; ++lane) {
      std::memcpy(&rows[lane], warp.memory(space, address, lane, 16, 16, Access::kRead), 16);
    }
    for (int matrix = 0; matrix < matrices; ++matrix) {
      Register& out = warp.reg(dests[matrix]);
      for (int lane = 0; lane < kLanes; ++lane) {
        const Cell low = ldmatrix_cell(transposed, lane, 2 * matrix);
        const Cell high = ldmatrix_cell(transposed, lane, 2 * matrix + 1);
        out[lane] = uint64_t{rows[high.row][high.col]} << 16 | rows[low.row][low.col];
      }
    }
  };
}

// The reverse of ldmatrix.
Action stmatrix(Decoder& d) {
  d.require_sm(90);
  for (const char* modifier : {"sync", "aligned", "m8n8", "b16"}) d.require(modifier);
  const int matrices = 1 << d.require_any({"x1", "x2", "x4"});
  const bool transposed = d.take("trans");
  const Space space = d.space();
  const Address address = d.address();
  const std::vector<Slot> sources = d.sources(matrices);
  d.meet(Meeting::kHere);
  return [=](Warp& warp, LaneMask lanes) {
    warp.require_all_lanes(lanes);
    std::array<std::array<uint16_t, 8>, kLanes> rows;
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int index = 0; index < 2 * matrices; ++index) {
        const Cell cell = ldmatrix_cell(transposed, lane, index);
        rows[cell.row][cell.col] = warp.reg(sources[index / 2])[lane] >> 16 * (index % 2);
      }
    }
    for (int lane = 0; lane < 8 * matrices; ++lane) {
      std::memcpy(warp.memory(space, address, lane, 16, 16, Access::kWrite), &rows[lane], 16);
    }
  };
}

template <int kRows, int kCols>
using Matrix = std::array<std::array<double, kCols>, kRows>;

template <int kPacked, auto kCellOf, class M>
void gather(Warp& warp, const std::vector<Slot>& slots, FloatFormat format, M& matrix) {
  for (size_t reg = 0; reg < slots.size(); ++reg) {
    const Register& values = warp.reg(slots[reg]);
    for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 8
      for (int part = 0; part < kPacked; ++part) {
        const Cell cell = kCellOf(kPacked, lane, reg * kPacked + part);
        matrix[cell.row][cell.col] = format.decode(values[lane] >> (32 / kPacked * part));
      }
    }
  }
}

// The operands of a block-scaled mma that hold its scales.
class BlockScales {
 public:
  BlockScales(Decoder& d, bool is_e8m0) : is_e8m0_(is_e8m0), a_(take(d)), b_(take(d)) {}

  void apply(Warp& warp, Matrix<16, 64>& a, Matrix<64, 8>& b) const {
    const int width = is_e8m0_ ? 32 : 16;
    for (int first = 0; first < 64; first += width) {
      const auto scale = [&](Slot slot, int lane) {
        return decode(warp.reg(slot)[lane] >> first / width * 8 & 0xFF);
      };
      for (int row = 0; row < 16; ++row) {
        const double factor = scale(a_, mma_a_scale_lane(row));
        for (int k = first; k < first + width; ++k) a[row][k] *= factor;
      }
      for (int col = 0; col < 8; ++col) {
        const double factor = scale(b_, mma_b_scale_lane(col));
        for (int k = first; k < first + width; ++k) b[k][col] *= factor;
      }
    }
  }

 private:
  static Slot take(Decoder& d) {
    const Slot scales = d.source();
    if (d.literals(2) != std::vector<uint64_t>{0, 0}) d.reject("a selector that is not simulated");
    return scales;
  }

  // E4M3 scales are unsigned.
  double decode(int byte) const {
    if (!is_e8m0_) return kE4m3.decode(byte & 0x7F);
    return byte == 0xFF ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1.0, byte - 127);
  }

  bool is_e8m0_;
  Slot a_;
  Slot b_;
};

// The sum is made in double and rounded once. The manual promises less, and tensor cores truncate.
template <int kPacked>
Action multiply_accumulate(Decoder& d, FloatFormat a_format, FloatFormat b_format,
                           bool has_e8m0 = false) {
  const std::vector<Slot> d_slots = d.dests(4);
  const std::vector<Slot> a_slots = d.sources(4);
  const std::vector<Slot> b_slots = d.sources(2);
  const std::vector<Slot> c_slots = d.sources(4);
  const auto scales = kPacked == 8 ? std::optional(BlockScales(d, has_e8m0)) : std::nullopt;
  return [=](Warp& warp, LaneMask lanes) {
    warp.require_all_lanes(lanes);
    constexpr int kDepth = 8 * kPacked;
    Matrix<16, kDepth> a;
    Matrix<kDepth, 8> b;
    gather<kPacked, mma_a_cell>(warp, a_slots, a_format, a);
    gather<kPacked, mma_b_cell>(warp, b_slots, b_format, b);
    if constexpr (kPacked == 8) scales->apply(warp, a, b);
    Matrix<16, 8> products;
    for (int row = 0; row < 16; ++row) {
      std::array<double, 8> sums{};
      for (int k = 0; k < kDepth; ++k) {
#pragma GCC unroll 8
        for (int col = 0; col < 8; ++col) sums[col] += a[row][k] * b[k][col];
      }
      products[row] = sums;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      std::array<uint32_t, 4> c;  // Read first, because D may name the same registers.
      for (int i = 0; i < 4; ++i) c[i] = warp.reg(c_slots[i])[lane];
      for (int i = 0; i < 4; ++i) {
        const Cell cell = mma_c_cell(lane, i);
        const float sum = products[cell.row][cell.col] + std::bit_cast<float>(c[i]);
        warp.reg(d_slots[i])[lane] = std::isnan(sum) ? kF32.nan() : std::bit_cast<uint32_t>(sum);
      }
    }
  };
}

Action block_scaled_mma(Decoder& d) {
  for (const char* modifier : {"m16n8k64", "kind::mxf4nvf4", "f32", "e2m1", "e2m1", "f32"}) {
    d.require(modifier);
  }
  const bool has_e8m0 = d.require_any({"ue4m3", "ue8m0"}) == 1;
  d.require(has_e8m0 ? "scale_vec::2X" : "scale_vec::4X");
  d.require_sm(120);
  return multiply_accumulate<8>(d, kE2m1, kE2m1, has_e8m0);
}

Action mma(Decoder& d) {
  for (const char* modifier : {"aligned", "row", "col"}) d.require(modifier);
  d.meet(Meeting::kHere);
  if (d.take("block_scale")) return block_scaled_mma(d);
  const int bits = d.require_any({"m16n8k16", "m16n8k32"}) == 0 ? 16 : 8;
  const auto [result, a, b, addend] = std::array{d.type(), d.type(), d.type(), d.type()};
  const auto fits = [&](const Type& type) {
    return type.is_float() && type.bits == bits && type.count == 1;
  };
  if (result.format != &kF32 || addend.format != &kF32 || !fits(a) || !fits(b)) {
    d.reject("unknown types");
  }
  d.require_sm(bits == 8 ? 89 : 80);
  return bits == 16 ? multiply_accumulate<2>(d, *a.format, *b.format)
                    : multiply_accumulate<4>(d, *a.format, *b.format);
}

}  // namespace

std::span<const Row> matrix_rows() {
  static constexpr auto kRows =
      std::to_array<Row>({{"ldmatrix", ldmatrix}, {"stmatrix", stmatrix}, {"mma.sync", mma}});
  return kRows;
}

}  // namespace cuda_sim
