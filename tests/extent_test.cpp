#include "runtime/base/extent.hpp"

#include <bitset>
#include <random>

#include "runtime/base/view_check.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

TEST(Extent, OverlapsIfAndOnlyIfTwoViewsShareAByte) {
  constexpr int kBytes = 1024;
  const std::array<std::byte, kBytes> memory{};
  std::mt19937 random(1);
  const auto between = [&](int low, int high) -> std::int64_t {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto random_view = [&] {
    const Dims shape{between(1, 3), between(1, 4), between(1, 4)};
    const Dims strides{between(-30, 30), between(-12, 12), between(-2, 3)};
    const std::int64_t start = between(kBytes / 2 - 30, kBytes / 2 + 30);
    std::bitset<kBytes> covered;
    for (std::int64_t i = 0; i < element_count(shape); ++i) {
      const std::int64_t element = i / shape[2] / shape[1] * strides[0] +
                                   i / shape[2] % shape[1] * strides[1] + i % shape[2] * strides[2];
      covered.set(start + 2 * element).set(start + 2 * element + 1);
    }
    const TensorView view(&memory[start], bf16, shape, strides);
    return std::pair(ViewCheck("view", view, bf16, Device::cpu()).extent(), covered);
  };
  for (int trial = 0; trial < 20000; ++trial) {
    const auto [first, first_bytes] = random_view();
    const auto [second, second_bytes] = random_view();
    ASSERT_EQ(first.overlaps(second), (first_bytes & second_bytes).any()) << "trial " << trial;
  }
}

}  // namespace
}  // namespace blockjit::test
