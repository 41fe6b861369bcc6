#include "tools/measure/random_matrix.hpp"

#include <cmath>
#include <random>
#include <vector>

#include "codegen/sizes.hpp"
#include "runtime/reference/elements.hpp"

namespace blockjit::measure {
namespace {

/// A quantizer maps a block's largest value, about 4 deviations out, to 448.
constexpr double kCodeDeviation = 112;

// Encodes a table of samples and draws from that, which is far quicker than encoding each element.
template <typename Draw>
void fill_from(std::byte* data, DType type, std::int64_t count, std::mt19937_64& random,
               Draw draw) {
  constexpr int kIndexBits = 16;
  std::vector<std::uint32_t> samples(1U << kIndexBits);
  for (std::uint32_t& sample : samples) {
    const double value = draw();
    sample = type == e8m0 ? std::ilogb(value) + 127 : reference::encode(type, value);
  }
  std::uint64_t bits = 0;
  for (std::int64_t i = 0; i < count; ++i, bits >>= kIndexBits) {
    if (i % (64 / kIndexBits) == 0) bits = random();
    reference::store_bits(type, data, i, samples[bits % (1U << kIndexBits)]);
  }
}

}  // namespace

std::size_t RandomMatrix::scales_offset() const {
  return round_up(rows * cols * byte_size(format.element()), 64);
}

std::size_t RandomMatrix::bytes() const {
  const std::int64_t scales = format.scaled() ? ScaleGrid(format, rows, cols).size() : 0;
  return scales_offset() + scales * byte_size(format.scale_type());
}

void RandomMatrix::fill(std::span<std::byte> memory, double deviation, std::uint64_t seed) const {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> bell(0, format.scaled() ? kCodeDeviation : deviation);
  fill_from(memory.data(), format.element(), rows * cols, random, [&] { return bell(random); });
  if (!format.scaled()) return;
  std::uniform_real_distribution<double> spread(0.5, 1.5);
  fill_from(&memory[scales_offset()], format.scale_type(), ScaleGrid(format, rows, cols).size(),
            random, [&] { return spread(random) * deviation / kCodeDeviation; });
}

Operand RandomMatrix::view(std::span<const std::byte> memory) const {
  const TensorView values(memory.data(), format.element(), {rows, cols});
  if (!format.scaled()) return values;
  const ScaleGrid grid(format, rows, cols);
  const Dims shape = grid.swizzled() ? Dims{grid.size()} : Dims{grid.rows, grid.cols};
  const Dims strides = format.layout() == ScaleLayout::colmajor ? Dims{1, grid.rows} : Dims{};
  return {values, TensorView(&memory[scales_offset()], format.scale_type(), shape, strides)};
}

}  // namespace blockjit::measure
