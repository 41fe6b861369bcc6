"""Random operands in each format, made in plain PyTorch, with the values that they stand for."""

from dataclasses import dataclass

import blockjit
import plain
import torch

FLOATS = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
FP8_BLOCKS = {"e4m3:128x128": (128, 128), "e4m3:1x128": (1, 128), "mxfp8": (1, 32)}
FP4_BLOCKS = {"nvfp4": 16, "mxfp4": 32}

# Activations and weights. Between them they reach every family of GEMM on every card.
PAIRS = [
    ("bf16", "e4m3:128x128"),
    ("f16", "nvfp4"),
    ("bf16", "mxfp4"),
    ("f32", "mxfp8"),
    ("e4m3:1x128:colmajor", "e4m3:128x128"),
    ("mxfp8:swizzled", "mxfp8:swizzled"),
    ("nvfp4:swizzled", "nvfp4:swizzled"),
]


@dataclass
class Operand:
    given: torch.Tensor | tuple[torch.Tensor, torch.Tensor]
    """As a call takes it, on the device. NVFP4's global scale is 1."""
    values: torch.Tensor
    """In float64, on the CPU."""


def random_operand(format, rows, k, device):
    if format in FLOATS:
        values = torch.randn(rows, k).to(FLOATS[format])
        return Operand(values.to(device), values.double())
    name = format.removesuffix(":swizzled").removesuffix(":colmajor")
    if name in FP4_BLOCKS:
        uneven = torch.randn(rows, k) * torch.randint(1, 5, (rows, 1))
        codes, scales = plain.quantize_fp4(uneven, FP4_BLOCKS[name])
        values = plain.fp4_values(codes, scales, FP4_BLOCKS[name]).double()
    else:
        block = FP8_BLOCKS[name]
        codes = (64 * torch.randn(rows, k)).clamp(-448, 448).to(plain.E4M3)
        exponents = torch.randint(-8, -4, (-(-rows // block[0]), -(-k // block[1])))
        factors = 2.0**exponents * (1 if name == "mxfp8" else 1 + torch.rand(exponents.shape))
        scales = (exponents + 127).byte() if name == "mxfp8" else factors
        values = plain.fp8_values(codes, factors, block)
    if format.endswith(":swizzled"):
        scales = plain.swizzle(scales)
    if format.endswith(":colmajor"):
        return Operand((codes.to(device), scales.t().contiguous().to(device).t()), values)
    return Operand((codes.to(device), scales.to(device)), values)


def quantize_fp8_rows(x):
    """Codes and scales in e4m3:1x128, and their values in float64."""
    blocks = x.float().view(len(x), -1, 128)
    scales = blocks.abs().amax(-1) / torch.tensor(448.0)
    codes = (blocks / scales[..., None]).clamp(-448, 448).to(plain.E4M3).view(x.shape)
    return codes, scales, plain.fp8_values(codes, scales, (1, 128))


def gains_by_packing(device):
    """All but Hopper do."""
    return blockjit.compile("quantize k=32 in=f32 out=mxfp4", device).target != "sm_90a"
