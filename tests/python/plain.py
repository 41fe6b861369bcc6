"""The definitions of docs/formats.md, in plain PyTorch on the CPU."""

import os
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
IS_FULL = "BLOCKJIT_TEST_FULL" in os.environ
E4M3 = torch.float8_e4m3fn
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def random_fp8(*shape):
    """Every code but NaN."""
    codes = torch.randint(256, shape, dtype=torch.uint8)
    return codes.masked_fill_(codes & 0x7F == 0x7F, 0).view(E4M3)


def fp8_values(codes, scales, block, rows=None):
    """In float64. `rows` picks some."""
    rows = torch.arange(len(codes)) if rows is None else rows
    spread = scales[rows // block[0]].repeat_interleave(block[1], 1)[:, : codes.shape[1]]
    return codes.view(torch.uint8)[rows].view(E4M3).double() * spread


def encode_e2m1(values):
    size = values.abs()
    # A tie goes to the even code.
    codes = sum((size > bound).byte() for bound in (0.25, 1.25, 2.5, 5.0))
    codes += sum((size >= bound).byte() for bound in (0.75, 1.75, 3.5))
    codes |= values.signbit().byte() << 3
    return codes[..., 0::2] | codes[..., 1::2] << 4


def quantize_fp4(values, block, g=1.0):
    """Codes, and row-major scale bytes. A block of 16 is NVFP4, and one of 32 is MXFP4."""
    blocks = values.float().reshape(-1, values.shape[-1] // block, block)
    sixth = blocks.abs().amax(-1, keepdim=True) * torch.tensor(1 / 6)
    if block == 16:
        g = torch.as_tensor(g, dtype=torch.float32)
        scales = (g * sixth).clamp(max=448).to(E4M3)
        product = scales.float() * (1 / g)
        scaled = blocks * torch.where(product == 0, 0, 1 / product)
    else:
        exponents = sixth.double().log2().ceil().clamp(min=-127)
        scales = (exponents + 127).byte()
        scaled = blocks / exponents.exp2().float()
    return encode_e2m1(scaled.view(values.shape)), scales.view(torch.uint8)[..., 0]


def fp4_values(codes, scales, block, d=1.0):
    nibbles = torch.stack([codes & 15, codes >> 4], -1).view(len(scales), -1, block).long()
    factors = scales.view(E4M3).float() * d if block == 16 else (scales.float() - 127).exp2()
    values = torch.cat([E2M1, -E2M1])[nibbles] * factors[..., None]
    return values.view(*codes.shape[:-1], -1)


def swizzle(scales, tile=128):
    """With its padded shape."""
    padded = torch.nn.functional.pad(scales, (0, -scales.shape[1] % 4, 0, -len(scales) % tile))
    width = padded.shape[1]
    r, c = torch.arange(len(padded))[:, None], torch.arange(width)
    inside = r % 32 * 16 + r % 128 // 32 * 4 if tile == 128 else r % 8 * 4
    offsets = r // tile * tile * width + c // 4 * tile * 4 + inside + c % 4
    flat = torch.zeros(padded.numel(), dtype=scales.dtype)
    flat[offsets] = padded
    return flat.view(padded.shape)


def sample(count, most=48):
    """Indices from both ends, and some between."""
    if count <= most:
        return torch.arange(count)
    return torch.cat([torch.tensor([0, count - 1]), torch.randint(count, (most - 2,))])


def assert_near(actual, expected):
    """By the relative norm, within the rounding of `actual`'s type or of its device's sums."""
    of_type = {torch.float32: 1e-5, torch.float16: 2**-11, torch.bfloat16: 2**-8}[actual.dtype]
    assert actual.shape == expected.shape
    error = (actual.cpu().double() - expected.double()).norm() / expected.double().norm()
    assert error < of_type + (1e-3 if actual.is_cuda else 0)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = (each.cpu().flatten().view(torch.uint8) for each in (actual, expected))
    assert torch.equal(actual, expected)
