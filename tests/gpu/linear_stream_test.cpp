#include "tests/gpu/mirror.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/linear_case.hpp"

namespace blockjit::test {
namespace {

TEST(GpuLinear, BuildingALayerWaitsForAStreamThatIsWritingItsScale) {
  const TestLayer layer(nvfp4, 8, 64);
  const float stale = 1;
  Mirror mirror(Device::cuda());
  const TensorView source = mirror.add(layer.weights.decode_scale);
  LinearWeights weights = layer.weights;
  weights.decode_scale = mirror.add(TensorView(&stale, f32, {}));
  mirror.upload();
  {
    const cuda::Current current(mirror.context());
    BLOCKJIT_CUDA_CALL(cuMemcpyDtoDAsync,
                       reinterpret_cast<CUdeviceptr>(weights.decode_scale.data()),
                       reinterpret_cast<CUdeviceptr>(source.data()), sizeof stale, mirror.stream());
  }
  const Linear on_cpu(shared_runtime(), weights, {.out = f32, .m = 3});
  const GuardedMatrix in = bell_rows(bf16, 3, 64, 0);
  const GuardedMatrix out(f32, 3, 8);
  on_cpu({.in = in.view(), .out = out.view()});
  EXPECT_TRUE(is_near(out, expected_output(layer.weights, in)));
}

}  // namespace
}  // namespace blockjit::test
