"""All 256 codes of E5M2 against PyTorch's own, on whichever device the tensors are."""

import torch
from blockjit import ops

CODES = torch.arange(256, dtype=torch.uint8).view(torch.float8_e5m2)
VALUES = CODES.float()


def assert_equal(actual, expected):
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0, equal_nan=True)


def check_dequantize():
    scale = torch.full((1, 1), 0.3)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        out = ops.dequantize(CODES.view(8, 32), scale, "e5m2:128x128", dtype=dtype)
        assert_equal(out, (VALUES * 0.3).to(dtype).view(8, 32))


def check_quantize():
    """Each finite value, each tie between two, and the floats on either side of each tie."""
    finite = VALUES[VALUES.isfinite()]
    ordered = finite.sort().values
    ties = (ordered[1:] + ordered[:-1]) / 2
    near = [ties.nextafter(torch.tensor(side)) for side in (-torch.inf, torch.inf)]
    values = torch.cat([finite, ties, *near])[None]
    codes, scales = ops.quantize(values * 4, "e5m2:row")
    assert codes.dtype == torch.float8_e5m2
    assert_equal(scales, torch.full((1, 1), 4.0))
    assert_equal(codes.view(torch.uint8), values.to(codes.dtype).view(torch.uint8))


def check_gemm():
    weights = CODES.view(torch.uint8).diag().view(CODES.dtype)
    out = ops.gemm(torch.ones(3, 256), (weights, torch.full((2, 2), 0.5)), "e5m2:128x128")
    assert_equal(out, (VALUES * 0.5).expand(3, -1))


CHECKS = [check_dequantize, check_quantize, check_gemm]
