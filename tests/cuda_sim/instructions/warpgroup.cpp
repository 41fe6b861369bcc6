// wgmma for E4M3, and setmaxnreg. Each warp computes its own 16 rows, and only when it waits for
// them. Until then their registers are poison, and shared memory has not been read.

#include <cmath>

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

Row32 read_row(Warp& warp, MatrixDescriptor matrix, uint32_t row) {
  static const auto kValues = [] {
    std::array<float, 256> values;
    for (size_t code = 0; code < values.size(); ++code) values[code] = kE4m3.decode(code);
    return values;
  }();
  Row32 result;
  for (int first = 0; first < kDepth; first += 16) {
    const uint32_t address = matrix.address(row, first);
    const uint8_t* codes = warp.memory_at(Space::kShared, address, 0, 16, 16, Access::kRead);
    warp.require_fenced(0, address, 16);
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

struct Product {
  std::vector<Slot> sums;
  MatrixDescriptor a;
  MatrixDescriptor b;
  bool adds;

  void issue(Warp& warp) const {
    for (const Slot slot : sums) {
      Warp::HeldSum& held = warp.warpgroup().sums[slot];
      if (held.products++ == 0) held.values = warp.reg(slot);
      warp.reg(slot).fill(kRegisterPoison);
    }
    warp.warpgroup().products.issue([&warp, *this] { finish(warp); });
  }

  void finish(Warp& warp) const {
    const int in_group = warp.index() % 4;
    std::array<Row32, 16> rows;
    for (int row = 0; row < 16; ++row) rows[row] = read_row(warp, a, 16 * in_group + row);
    std::vector<Row32> cols(2 * sums.size());
    for (size_t col = 0; col < cols.size(); ++col) cols[col] = read_row(warp, b, col);
    for (size_t index = 0; index < sums.size(); ++index) {
      Warp::HeldSum& held = warp.warpgroup().sums[sums[index]];
      for (int lane = 0; lane < kLanes; ++lane) {
        const Cell cell = wgmma_d_cell(in_group * kLanes + lane, index);
        const float addend =
            adds ? std::bit_cast<float>(static_cast<uint32_t>(held.values[lane])) : 0;
        held.values[lane] =
            std::bit_cast<uint32_t>(truncated_sum(rows[cell.row % 16], cols[cell.col], addend));
      }
      if (--held.products == 0) warp.reg(sums[index]) = held.values;
    }
  }
};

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
  for (const char* type : {"f32", "e4m3", "e4m3"}) d.require(type);
  const std::vector<Slot> sums = d.dests();
  d.require(join("m64n", 2 * sums.size(), "k32"));
  const Slot a = d.source();
  const Slot b = d.source();
  const Predicate adds = d.predicate();
  for (int operand = 0; operand < 2; ++operand) {
    if (d.literal() != 1) d.reject("a negated operand, which is not simulated,");
  }
  return [=](Warp& warp, LaneMask lanes) {
    warp.require_all_lanes(lanes);
    if (!warp.warpgroup().is_fenced) {
      warp.fault(0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "there was no wgmma.fence since the last wait");
    }
    Product{sums, descriptor_in(warp, a), descriptor_in(warp, b), warp.test(adds) != 0}.issue(warp);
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
    warp.warpgroup().products.wait(groups_left);
    warp.warpgroup().is_fenced = false;
  };
}

// Registers are not counted.
Action setmaxnreg(Decoder& d) {
  take_warpgroup_modifiers(d);
  d.require_any({"inc", "dec"});
  d.require("u32");
  d.literal();
  return [](Warp& warp, LaneMask lanes) { warp.require_all_lanes(lanes); };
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
