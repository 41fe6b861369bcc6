"""In place of FlashInfer's FP4 quantization."""

import math

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError
from . import _fp4

__all__ = [
    "block_scale_interleave",
    "e2m1_and_ufp8sf_scale_to_float",
    "fp4_quantize",
    "mxfp4_dequantize",
    "mxfp4_quantize",
]


def fp4_quantize(
    input: Tensor,
    global_scale: Tensor | float | None = None,
    sf_vec_size: int = 16,
    sf_use_ue8m0: bool = False,
    is_sf_swizzled_layout: bool = True,
    is_sf_8x4_layout: bool = False,
) -> tuple[Tensor, Tensor]:
    """uint8 codes [..., K/2], and a uint8 matrix of scales, which is padded if it is swizzled.

    `global_scale` is the encode scale, about 2688 / amax, and 1 by default.
    """
    if input.ndim >= 2 and input.shape[-2] > 1 and input.stride(-2) == 1 and input.stride(-1) != 1:
        raise ArgumentError(
            "input is column-major, which FlashInfer would quantize along its columns. For that, "
            "pass input.mT and transpose the results. For rows, pass input.contiguous()"
        )
    format = _fp4.format_of(sf_vec_size, sf_use_ue8m0, is_sf_swizzled_layout, is_sf_8x4_layout)
    return _fp4.quantize(input, global_scale, format)


def e2m1_and_ufp8sf_scale_to_float(
    e2m1_tensor: Tensor,
    ufp8_scale_tensor: Tensor,
    global_scale_tensor: Tensor | float | None = None,
    sf_vec_size: int = 16,
    ufp8_type: int = 1,
    is_sf_swizzled_layout: bool = True,
) -> Tensor:
    """float32 [..., K] on the CPU. `ufp8_type` is 1 for E4M3 scales, and 0 for E8M0.

    `global_scale_tensor` is the decode scale, about amax / 2688, and 1 by default.
    """
    if ufp8_type not in (0, 1):
        raise ArgumentError(f"ufp8_type is {ufp8_type}, but must be 1 for E4M3 or 0 for E8M0")
    format = _fp4.format_of(sf_vec_size, ufp8_type == 0, is_sf_swizzled_layout)
    codes = _fp4.code_bytes("e2m1_tensor", e2m1_tensor)
    scales = _fp4.scale_bytes("ufp8_scale_tensor", ufp8_scale_tensor, format).to(codes.device)
    if not is_sf_swizzled_layout and scales.ndim == 1 and codes.ndim >= 1:
        rows, cols = math.prod(codes.shape[:-1]), 2 * codes.shape[-1] // sf_vec_size
        if len(scales) == rows * cols:
            scales = scales.view(rows, cols)
    scale = _fp4.global_scale(global_scale_tensor, format, codes)
    return ops.dequantize(codes, scales, format, dtype=torch.float32, decode_scale=scale).cpu()


def block_scale_interleave(unswizzled_sf: Tensor) -> Tensor:
    """Scales [R, C] or [E, R, C], swizzled and flat. Each matrix is padded by itself."""
    return _fp4.relayout("unswizzled_sf", unswizzled_sf, "nvfp4", "nvfp4:swizzled").flatten()


def mxfp4_quantize(a: Tensor) -> tuple[Tensor, Tensor]:
    """Codes and swizzled scales, on the device of `a`."""
    return fp4_quantize(a, None, 32, True)


def mxfp4_dequantize(a_fp4: Tensor, a_sf: Tensor) -> Tensor:
    """float32 on the CPU, from swizzled scales."""
    return e2m1_and_ufp8sf_scale_to_float(a_fp4, a_sf, None, 32, 0)
