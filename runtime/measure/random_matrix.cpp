#include "runtime/measure/random_matrix.hpp"

#include <cmath>
#include <random>
#include <vector>

#include "codegen/sizes.hpp"
#include "runtime/reference/elements.hpp"

namespace blockjit::measure {
namespace {

/// A quantizer maps a block's largest value, about 4 deviations out, to the largest code.
double code_deviation(DType element) { return traits(element).largest / 4; }

// Encodes a table of samples and draws from that, which is far quicker than encoding each element.
template <typename Draw>
void fill_from(std::byte* data, DType type, std::int64_t count, std::mt19937_64& random,
               Draw draw) {
  constexpr int kIndexBits = 16;
  std::vector<std::uint32_t> samples(std::min<std::int64_t>(count, 1U << kIndexBits));
  for (std::uint32_t& sample : samples) sample = reference::encode(type, draw());
  std::uint64_t bits = 0;
  for (std::int64_t i = 0; i < count; ++i, bits >>= kIndexBits) {
    if (i % (64 / kIndexBits) == 0) bits = random();
    reference::store_bits(type, data, i,
                          samples[count == std::ssize(samples) ? i : bits % (1U << kIndexBits)]);
  }
}

}  // namespace

std::size_t RandomMatrix::scales_offset() const {
  return scales_only ? 0 : round_up(bytes_of(format.element(), rows * cols), 64);
}

std::size_t RandomMatrix::bytes() const {
  const std::int64_t scales = format.scaled() ? ScaleGrid(format, rows, cols).size() : 0;
  return scales_offset() + scales * byte_size(format.scale_type());
}

void RandomMatrix::fill(std::span<std::byte> memory, double deviation, std::uint64_t seed) const {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> bell(
      0, format.scaled() ? code_deviation(format.element()) : deviation);
  fill_from(memory.data(), format.element(), scales_only ? 0 : rows * cols, random,
            [&] { return bell(random); });
  if (!format.scaled()) return;
  std::uniform_real_distribution<double> spread(0.5, 1.5);
  fill_from(&memory[scales_offset()], format.scale_type(), ScaleGrid(format, rows, cols).size(),
            random, [&] { return spread(random) * deviation / code_deviation(format.element()); });
}

Operand RandomMatrix::view(std::span<std::byte> memory, Device device) const {
  const TensorView values =
      scales_only ? TensorView()
                  : TensorView(memory.data(), format.element(), {rows, cols}).on(device);
  if (!format.scaled()) return values;
  const ScaleGrid grid(format, rows, cols);
  const Dims shape = grid.swizzled() ? Dims{grid.size()} : Dims{grid.rows, grid.cols};
  const Dims strides = format.layout() == ScaleLayout::colmajor ? Dims{1, grid.rows} : Dims{};
  return {values,
          TensorView(&memory[scales_offset()], format.scale_type(), shape, strides).on(device)};
}

}  // namespace blockjit::measure
