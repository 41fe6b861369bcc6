// The driver's rules for tensor maps, and how wgmma rounds. tests/gpu/planted_fault_test.cpp has
// the mistakes that a whole kernel can make.

#include <bit>
#include <functional>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

using testing::HasSubstr;

struct Request {
  CUdeviceptr address;
  std::array<cuuint64_t, 2> extents{200, 3};
  cuuint64_t stride = 208;
  std::array<cuuint32_t, 2> box{128, 8};
  size_t map_offset = 0;

  Outcome encode() const {
    alignas(64) std::array<char, 2 * sizeof(CUtensorMap)> room;
    constexpr std::array<cuuint32_t, 2> kEveryItem{1, 1};
    testing::internal::CaptureStderr();
    const CUresult code = cuTensorMapEncodeTiled(
        reinterpret_cast<CUtensorMap*>(&room[map_offset]), CU_TENSOR_MAP_DATA_TYPE_UINT8, 2,
        std::bit_cast<void*>(address), extents.data(), &stride, box.data(), kEveryItem.data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return {code, testing::internal::GetCapturedStderr()};
  }
};

using SimHopper = Simulator;

TEST_F(SimHopper, ATensorMapMustKeepTheDriversRules) {
  EXPECT_EQ(Request{allocate(1024)}.encode().code, CUDA_ERROR_NOT_SUPPORTED);
  use(90);
  const Request good{allocate(1024)};
  ASSERT_EQ(good.encode().code, CUDA_SUCCESS);
  const std::vector<std::pair<const char*, std::function<void(Request&)>>> mistakes{
      {"the address", [](Request& bad) { bad.address += 8; }},
      {"aligned to 64", [](Request& bad) { bad.map_offset = 32; }},
      {"globalDim[1] is 0", [](Request& bad) { bad.extents[1] = 0; }},
      {"a multiple of 16", [](Request& bad) { bad.stride = 200; }},
      {"less than a row", [](Request& bad) { bad.stride = 192; }},
      {"boxDim[1] is 257", [](Request& bad) { bad.box[1] = 257; }},
      {"rows have 24 bytes", [](Request& bad) { bad.box[0] = 24; }},
      {"more than the swizzle's", [](Request& bad) { bad.box[0] = 256; }}};
  for (const auto& [cause, spoil] : mistakes) {
    Request bad = good;
    spoil(bad);
    const Outcome outcome = bad.encode();
    EXPECT_EQ(outcome.code, CUDA_ERROR_INVALID_VALUE) << cause;
    EXPECT_THAT(outcome.message, HasSubstr(cause));
  }
}

// Every row is 256 and then `small`, so each sum is 2^16 + small^2.
TEST_F(SimHopper, WgmmaDropsWhatLiesOver13BitsBelowTheLargestProduct) {
  use(90);
  CUfunction kernel = load(R"(KERNEL k(float* out, int small) {
    __shared__ __align__(1024) unsigned rows[64 * 32];
    for (int i = threadIdx.x; i < 64 * 32; i += 128)
      rows[i] = i % 32 == i / 32 % 8 * 4 ? 0x78 | small << 8 : 0;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    const unsigned long long at = 1ULL << 62 | 64ULL << 32 | __cvta_generic_to_shared(rows) / 16;
    float d[4];
    asm volatile("wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {%0,%1,%2,%3}, %4, %4, 0, 1, 1;"
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) : "l"(at) : "memory");
    out[threadIdx.x] = d[3];
  })");
  const CUdeviceptr out = allocate(128 * sizeof(float));
  // The codes of 4, 3 and 2.
  for (const auto& [small, kept] : {std::pair{0x48, 16}, {0x44, 8}, {0x40, 0}}) {
    check(launch(kernel, {.threads = 128}, out, small));
    EXPECT_THAT(download<float>(out, 128), testing::Each(65536 + kept));
  }
}

}  // namespace
}  // namespace cuda_sim::test
