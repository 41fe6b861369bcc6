// wgmma, and setmaxnreg. Each warp computes its own 16 rows, and only when it waits for them. Until
// then their registers are poison, and no operand has been read.

#include <cmath>
#include <cstring>

#include "tests/cuda_sim/instructions/fragment_layouts.hpp"
#include "tests/cuda_sim/instructions/lanewise.hpp"
#include "tests/cuda_sim/machine/block.hpp"
#include "tests/cuda_sim/machine/shared_layouts.hpp"

namespace cuda_sim {
namespace {

constexpr int kDepth = 32;
constexpr int kKeptBits = 13;
constexpr int16_t kExponentOfZero = -1000;

struct Row32 {
  std::array<float, kDepth> values;
  std::array<int16_t, kDepth> exponents;
  bool has_nan = false;
};

const uint8_t* read_16_bytes(Warp& warp, MatrixDescriptor matrix, uint32_t row, uint32_t byte) {
  return warp.block().shared_bytes() + matrix.address(row, byte);
}

// Checks the addresses of some rows, and tells the race check that they are being read from now on.
void start_reading(Warp& warp, MatrixDescriptor matrix, uint32_t first_row, uint32_t rows) {
  for (uint32_t piece = 0; piece < 2 * rows; ++piece) {
    const uint32_t address = matrix.address(first_row + piece / 2, piece % 2 * 16);
    warp.memory_at(Space::kShared, address, 0, 16, 16, Access::kProductRead);
    warp.block().races().note(warp, kAllLanes, Access::kProductRead, address, 16);
  }
}

uint32_t first_tall_row(const Warp& warp) { return warp.index() % 4 * 16; }

Row32 read_row(Warp& warp, MatrixDescriptor matrix, uint32_t row) {
  static const auto kValues = [] {
    std::array<float, 256> values;
    for (size_t code = 0; code < values.size(); ++code) values[code] = kE4m3.decode(code);
    return values;
  }();
  Row32 result;
  for (int first = 0; first < kDepth; first += 16) {
    const uint8_t* codes = read_16_bytes(warp, matrix, row, first);
    for (int k = 0; k < 16; ++k) {
      const int magnitude = codes[k] & 0x7F;
      result.has_nan |= magnitude == 0x7F;
      result.values[first + k] = kValues[codes[k]];
      result.exponents[first + k] =
          magnitude == 0 ? kExponentOfZero : std::max(magnitude >> 3, 1) - 7;
    }
  }
  return result;
}

// As published measurements of an H100 have it. The exact products and the addend are aligned to
// the largest exponent, and cut off 13 bits below it. Their sum is cut to 13 bits too.
float truncated_sum(const Row32& a, const Row32& b, float addend) {
  if (a.has_nan || b.has_nan || std::isnan(addend)) return std::bit_cast<float>(0x7FFFFFFF);
  if (std::isinf(addend)) return addend;
  int16_t top = -100;
  if (addend != 0) top = std::max<int>(top, (std::bit_cast<uint32_t>(addend) >> 23 & 0xFF) - 127);
  for (int k = 0; k < kDepth; ++k) top = std::max<int16_t>(top, a.exponents[k] + b.exponents[k]);
  const auto per_unit = std::bit_cast<float>((127 + kKeptBits - top) << 23);
  auto units = static_cast<int32_t>(addend * per_unit);
  for (int k = 0; k < kDepth; ++k)
    units += static_cast<int32_t>(a.values[k] * b.values[k] * per_unit);
  const auto sum = std::bit_cast<uint32_t>(static_cast<float>(units) / per_unit);
  return std::bit_cast<float>(sum & ~0U << (23 - kKeptBits));
}

// E4M3 by E4M3, both from shared memory.
class Fp8Operands {
 public:
  Fp8Operands(Warp& warp, MatrixDescriptor a, MatrixDescriptor b, size_t cols) : cols_(cols) {
    for (int row = 0; row < 16; ++row) rows_[row] = read_row(warp, a, first_tall_row(warp) + row);
    for (size_t col = 0; col < cols; ++col) cols_[col] = read_row(warp, b, col);
  }

  float add(int row, int col, float addend) const {
    return truncated_sum(rows_[row], cols_[col], addend);
  }

 private:
  std::array<Row32, 16> rows_;
  std::vector<Row32> cols_;
};

// f16 or bf16, with A in registers. Like `mma`, it sums in double and rounds once.
class HalfOperands {
 public:
  HalfOperands(Warp& warp, FloatFormat format, const std::vector<Slot>& a, MatrixDescriptor b,
               size_t cols)
      : cols_(cols) {
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int index = 0; index < 8; ++index) {
        const Cell cell = mma_a_cell(2, lane, index);
        rows_[cell.row][cell.col] = format.decode(warp.reg(a[index / 2])[lane] >> 16 * (index % 2));
      }
    }
    for (size_t col = 0; col < cols; ++col) {
      std::array<uint16_t, 16> bits;
      for (const int k : {0, 8}) std::memcpy(&bits[k], read_16_bytes(warp, b, col, 2 * k), 16);
      for (int k = 0; k < 16; ++k) cols_[col][k] = format.decode(bits[k]);
    }
  }

  float add(int row, int col, float addend) const {
    double sum = addend;
    for (int k = 0; k < 16; ++k) sum += rows_[row][k] * cols_[col][k];
    return std::isnan(sum) ? std::bit_cast<float>(0x7FFFFFFF) : static_cast<float>(sum);
  }

 private:
  std::array<std::array<double, 16>, 16> rows_;
  std::vector<std::array<double, 16>> cols_;
};

// At the wait, `read_operands()` gives one of those.
template <class F>
void issue(Warp& warp, const std::vector<Slot>& sums, bool adds, const F& read_operands) {
  for (const Slot slot : sums) {
    Warp::HeldSum& held = warp.warpgroup().sums[slot];
    if (held.products++ == 0) held.values = warp.reg(slot);
    warp.reg(slot).fill(kRegisterPoison);
  }
  if (Counts* counts = warp.counts()) counts->add_tensor_instruction();
  warp.warpgroup().products.issue(warp.order().tick(), [=, &warp] {
    const auto operands = read_operands();
    for (size_t index = 0; index < sums.size(); ++index) {
      Warp::HeldSum& held = warp.warpgroup().sums[sums[index]];
      for (int lane = 0; lane < kLanes; ++lane) {
        const Cell cell = wgmma_d_cell(lane, index);
        const float addend =
            adds ? std::bit_cast<float>(static_cast<uint32_t>(held.values[lane])) : 0;
        held.values[lane] = std::bit_cast<uint32_t>(operands.add(cell.row, cell.col, addend));
      }
      if (--held.products == 0) warp.reg(sums[index]) = held.values;
    }
  });
}

void take_warpgroup_modifiers(Decoder& d) {
  d.require_sm(90);
  d.require("sync");
  d.require("aligned");
  d.meet(Meeting::kHere);
}

MatrixDescriptor descriptor_in(Warp& warp, Slot slot) {
  const Register& values = warp.reg(slot);
  const MatrixDescriptor descriptor(values[0]);
  if (std::ranges::count(values, values[0]) != kLanes || !descriptor.is_simulated()) {
    warp.fault(0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
               join("the descriptor ", Hex{values[0]}, " differs among lanes, or has stray bits"));
  }
  return descriptor;
}

Action mma_async(Decoder& d) {
  take_warpgroup_modifiers(d);
  d.require("f32");
  const Type type = d.type();
  d.require(type.name);
  const bool is_fp8 = type.format == &kE4m3;
  if (!is_fp8 && type.format != &kF16 && type.format != &kBf16) d.reject("unknown types");
  const std::vector<Slot> sums = d.dests();
  const size_t cols = 2 * sums.size();
  d.require(join("m64n", cols, is_fp8 ? "k32" : "k16"));
  const std::vector<Slot> a = d.sources(is_fp8 ? 1 : 4);
  const Slot b = d.source();
  const Predicate predicate = d.predicate();
  if (d.literal() != 1 || d.literal() != 1 || (!is_fp8 && d.literal() != 0))
    d.reject("a negated or transposed operand, which is not simulated,");
  return [=](Warp& warp, LaneMask lanes) {
    warp.require_all_lanes(lanes);
    if (!warp.warpgroup().is_fenced) {
      warp.fault(0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "there was no wgmma.fence since the last wait");
    }
    const bool adds = warp.test(predicate) != 0;
    const MatrixDescriptor wide = descriptor_in(warp, b);
    start_reading(warp, wide, 0, cols);
    if (is_fp8) {
      const MatrixDescriptor tall = descriptor_in(warp, a[0]);
      start_reading(warp, tall, first_tall_row(warp), 16);
      issue(warp, sums, adds, [=, &warp] { return Fp8Operands(warp, tall, wide, cols); });
    } else {
      issue(warp, sums, adds,
            [=, &warp] { return HalfOperands(warp, *type.format, a, wide, cols); });
    }
  };
}

Action fence(Decoder& d) {
  take_warpgroup_modifiers(d);
  return [](Warp& warp, LaneMask) { warp.warpgroup().is_fenced = true; };
}

Action commit_group(Decoder& d) {
  take_warpgroup_modifiers(d);
  return [](Warp& warp, LaneMask) { warp.warpgroup().products.commit(); };
}

Action wait_group(Decoder& d) {
  take_warpgroup_modifiers(d);
  return [groups_left = d.literal()](Warp& warp, LaneMask) {
    warp.order().finish_products(warp.warpgroup().products.wait(groups_left));
    warp.warpgroup().is_fenced = false;
  };
}

Action setmaxnreg(Decoder& d) {
  take_warpgroup_modifiers(d);
  const bool increases = d.require_any({"inc", "dec"}) == 0;
  d.require("u32");
  const uint64_t count = d.literal();
  if (count < 24 || count > 256 || count % 8 != 0) {
    d.reject(join("a count of ", count, ", which is no multiple of 8 from 24 to 256,"));
  }
  return [=](Warp& warp, LaneMask lanes) {
    warp.require_all_lanes(lanes);
    if (!warp.block().register_pool().try_set(warp, increases, count)) warp.retry(lanes);
  };
}

}  // namespace

std::span<const Row> warpgroup_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"wgmma.mma_async", mma_async},
      {"wgmma.fence", fence},
      {"wgmma.commit_group", commit_group},
      {"wgmma.wait_group", wait_group},
      {"setmaxnreg", setmaxnreg},
  });
  return kRows;
}

}  // namespace cuda_sim
