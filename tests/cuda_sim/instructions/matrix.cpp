// The warp-wide matrix instructions.

#include <cstring>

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

template <int kRows, int kCols>
using Matrix = std::array<std::array<double, kCols>, kRows>;

template <int kPacked, auto kCellOf, class M>
void gather(Warp& warp, const std::vector<Slot>& slots, FloatFormat format, M& matrix) {
  for (size_t reg = 0; reg < slots.size(); ++reg) {
    const Register& values = warp.reg(slots[reg]);
    for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 4
      for (int part = 0; part < kPacked; ++part) {
        const Cell cell = kCellOf(kPacked, lane, reg * kPacked + part);
        matrix[cell.row][cell.col] = format.decode(values[lane] >> (32 / kPacked * part));
      }
    }
  }
}

// The sum is made in double and rounded once. The manual promises less, and tensor cores truncate.
template <int kPacked>
Action multiply_accumulate(Decoder& d, FloatFormat a_format, FloatFormat b_format) {
  const std::vector<Slot> d_slots = d.dests(4);
  const std::vector<Slot> a_slots = d.sources(4);
  const std::vector<Slot> b_slots = d.sources(2);
  const std::vector<Slot> c_slots = d.sources(4);
  return [=](Warp& warp, LaneMask lanes) {
    warp.require_all_lanes(lanes);
    constexpr int kDepth = 8 * kPacked;
    Matrix<16, kDepth> a;
    Matrix<kDepth, 8> b;
    gather<kPacked, mma_a_cell>(warp, a_slots, a_format, a);
    gather<kPacked, mma_b_cell>(warp, b_slots, b_format, b);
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

Action mma(Decoder& d) {
  const int bits = d.require_any({"m16n8k16", "m16n8k32"}) == 0 ? 16 : 8;
  for (const char* modifier : {"aligned", "row", "col"}) d.require(modifier);
  const auto [result, a, b, addend] = std::array{d.type(), d.type(), d.type(), d.type()};
  const auto fits = [&](const Type& type) {
    return type.is_float() && type.bits == bits && type.count == 1;
  };
  if (result.format != &kF32 || addend.format != &kF32 || !fits(a) || !fits(b)) {
    d.reject("unknown types");
  }
  d.require_sm(bits == 8 ? 89 : 80);
  d.meet(Meeting::kHere);
  return bits == 16 ? multiply_accumulate<2>(d, *a.format, *b.format)
                    : multiply_accumulate<4>(d, *a.format, *b.format);
}

}  // namespace

std::span<const Row> matrix_rows() {
  static constexpr auto kRows = std::to_array<Row>({{"ldmatrix", ldmatrix}, {"mma.sync", mma}});
  return kRows;
}

}  // namespace cuda_sim
