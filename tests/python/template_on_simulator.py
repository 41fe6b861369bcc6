"""Calls CUDA templates with PyTorch's tensors, as if they were on the simulated GPU."""

from pathlib import Path

import blockjit
import plain
import pytest
import torch
from simulated_gpu import download, pretend

# It declares no launch, and writes down the one that it gets.
Path("launch.cu").write_text("""
#pragma blockjit entry launch
#pragma blockjit output int32 seen[5]

extern "C" __global__ void launch(Args args) {
  if (blockIdx.x + blockIdx.y + threadIdx.x + threadIdx.y + threadIdx.z != 0) return;
  const unsigned sizes[] = {gridDim.x, gridDim.y, blockDim.x, blockDim.y, blockDim.z};
  for (int i = 0; i < 5; ++i) args.seen.data[i] = sizes[i];
}
""")
torch.manual_seed(1)
x, weight = torch.randn(3, 256).bfloat16(), torch.randn(256).bfloat16()
truth = torch.nn.functional.rms_norm(x.double(), (256,), weight.double(), 0.5)
pretend()

source = blockjit.Template("launch.cu")
assert source.is_cuda
launch, seen = blockjit.compile(source.spec(), "cuda"), torch.zeros(5, dtype=torch.int32)
launch(seen=seen, grid=(2, 3), threads=[8, 4, 2], shared_bytes=64)
# The simulator runs a stream only when something waits for it.
assert not download(seen, wait=False).any()
assert seen.cpu().tolist() == [2, 3, 8, 4, 2]
launch(seen=seen, grid=5, threads=32)
assert seen.cpu().tolist() == [5, 1, 32, 1, 1]
with pytest.raises(blockjit.ArgumentError, match="grid is missing"):
    launch(seen=seen, threads=32)

source = blockjit.Template(plain.ROOT / "examples/templates/rmsnorm_fp8.cu")
codes, scales = torch.zeros(3, 256, dtype=torch.uint8), torch.zeros(3, 2)
blockjit.compile(source.spec(K=256), "cuda")(x=x, weight=weight, out=(codes, scales), eps=0.5)
assert torch.allclose(scales.cpu().double(), truth.view(3, 2, 128).abs().amax(-1) / 448, rtol=1e-5)
assert (plain.fp8_values(codes.cpu(), scales.cpu(), (1, 128)) - truth).norm() < 0.04 * truth.norm()
print("the templates ran on the current stream")
