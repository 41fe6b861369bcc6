// The selectors of a block-scaled mma, which choose the lanes and the bytes that hold its scales.

#include <cmath>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

// Every element is 1, so each output is 32 times its two scales. Byte `i` of lane `l` is the scale
// 2^(4l + i - 64) on one side, and 1 on the other.
constexpr const char* kSource = R"cu(
KERNEL k(float4* out, bool scales_a, short byte, short thread) {
  const unsigned ones = 0x38383838, named = 0x4241403F + threadIdx.x * 0x04040404, unit = 0x7F7F7F7F;
  const short zero = 0;
  float4 d;
  asm("mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X"
      ".f32.e4m3.e4m3.f32.ue8m0 {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%5, %5, %5, %5},"
      "%6, {%7, %8}, %9, {%10, %11};"
      : "=f"(d.x), "=f"(d.y), "=f"(d.z), "=f"(d.w)
      : "r"(ones), "f"(0.f), "r"(scales_a ? named : unit), "h"(scales_a ? byte : zero),
        "h"(scales_a ? thread : zero), "r"(scales_a ? unit : named), "h"(scales_a ? zero : byte),
        "h"(scales_a ? zero : thread));
  out[threadIdx.x] = d;
})cu";

class SimBlockScale : public Simulator {
 protected:
  void SetUp() override {
    Simulator::SetUp();
    use(120);
    kernel_ = load(kSource);
    out_ = allocate(128 * sizeof(float));
  }

  void start(bool scales_a, int16_t byte, int16_t thread) {
    check(launch(kernel_, {}, out_, scales_a, byte, thread));
  }

  // `lane_of(row, col)` is the lane whose scale that output must have.
  template <class F>
  void expect_scales(int byte, F lane_of) {
    std::vector<float> wanted(128);
    for (int i = 0; i < 128; ++i) {
      const int lane = lane_of(i / 16 + i % 4 / 2 * 8, i / 4 % 4 * 2 + i % 2);
      wanted[i] = std::ldexp(32.0F, 4 * lane + byte - 64);
    }
    EXPECT_EQ(download<float>(out_, 128), wanted);
  }

 private:
  CUfunction kernel_ = nullptr;
  CUdeviceptr out_ = 0;
};

TEST_F(SimBlockScale, APairOfEachFourLanesScalesTwoRows) {
  for (int choice = 0; choice < 8; ++choice) {
    start(true, choice % 4, choice / 4);
    expect_scales(choice % 4, [&](int row, int) { return row % 8 * 4 + choice / 4 * 2 + row / 8; });
  }
}

TEST_F(SimBlockScale, OneOfEachFourLanesScalesAColumn) {
  for (int choice = 0; choice < 16; ++choice) {
    start(false, choice % 4, choice / 4);
    expect_scales(choice % 4, [&](int, int col) { return col * 4 + choice / 4; });
  }
}

TEST_F(SimBlockScale, ASelectorOutOfRangeFaults) {
  start(true, 0, 2);
  EXPECT_THAT(synchronize().message, testing::HasSubstr("no scale selector {0, 2}"));
}

}  // namespace
}  // namespace cuda_sim::test
