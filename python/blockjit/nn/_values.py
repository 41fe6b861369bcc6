"""Dequantizes a weight as it loads, to the same bits as `ops.dequantize`.

It uses no kernel, since `prewarm --model` cannot know which weights a model's code reads, and a
prewarmed deployment may forbid compiling.
"""

import torch
from torch import Tensor

from .._formats import Format

_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_E2M1 = (*_MAGNITUDES, *(-each for each in _MAGNITUDES))
# This bounds the f32 temporaries, which would be many times the size of an embedding's codes.
_VALUES_AT_ONCE = 1 << 18


def _elements(codes: Tensor, format: Format) -> Tensor:
    if format.per_byte == 1:
        return codes.view(format.code_dtype).float()
    nibbles = torch.stack([codes & 15, codes >> 4], dim=-1).flatten(1)
    return codes.new_tensor(_E2M1, dtype=torch.float32)[nibbles.int()]


def write_values(parts: dict[str, Tensor], format: Format, out: Tensor) -> None:
    """`parts` has one matrix's codes and row-major scales, and `out` is [N, K]."""
    n, k = out.shape
    scales = parts["scales"].view(format.scale_dtype)
    step = max(1, _VALUES_AT_ONCE // k)
    for start in range(0, n, step):
        rows = torch.arange(start, min(start + step, n), device=out.device)
        factors = scales[rows // format.block_rows].float()
        factors = factors * parts.get("decode_scale", 1) / parts.get("encode_scale", 1)
        spread = factors.repeat_interleave(min(format.block_cols, k), dim=1)[:, :k]
        out[start : start + step] = _elements(parts["codes"][start : start + step], format) * spread
