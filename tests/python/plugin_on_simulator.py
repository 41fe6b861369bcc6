"""Runs a fused layer of the vLLM plugin as if on the simulated GPU."""

from pathlib import Path

import torch
from blockjit_vllm._dense import build_dense, read_pieces
from loaded_weights import load, store
from simulated_gpu import pretend


def fuse(weight, q, k):
    weight[:40].copy_(q[8:48, 128:])
    weight[40:].copy_(k[:, 128:])


torch.manual_seed(1)
x, bias, layers = torch.randn(3, 128).bfloat16(), torch.randn(64).bfloat16(), []
for format in ("blocks", "nvfp4"):
    origins, weight = load(fuse, (64, 128), *store(Path(), format, q=(48, 256), k=(24, 256)))
    layers.append((read_pieces(origins.parts(), False), x.float() @ weight.T + bias))

pretend()
for pieces, expected in layers:
    layer = build_dense(pieces, torch.device("cuda:0"))
    actual = layer(x, bias).cpu()  # This waits for the current stream alone.
    assert (actual - expected).norm() < 5e-3 * expected.norm()
print(len(layers), "layers match")
