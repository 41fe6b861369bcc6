"""In place of FlashInfer's FP4 quantization.

`backend` and `enable_pdl` choose among FlashInfer's kernels, and change nothing here. Results never
depend on the batch, so `batch_invariant` always holds.
"""

import enum
import math

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError
from . import _fp4
from ._keywords import cannot_honour

__all__ = [
    "SfLayout",
    "block_scale_interleave",
    "e2m1_and_ufp8sf_scale_to_float",
    "fp4_quantize",
    "mxfp4_dequantize",
    "mxfp4_quantize",
]


class SfLayout(enum.IntEnum):
    layout_128x4 = 0
    layout_8x4 = 1
    layout_linear = 2


def _layout_flags(layout: int) -> tuple[bool, bool]:
    """Whether it is swizzled, and whether in 8x4 tiles."""
    if layout not in (SfLayout.layout_128x4, SfLayout.layout_8x4, SfLayout.layout_linear):
        raise ArgumentError(f"sfLayout is {layout!r}, but must be an SfLayout")
    return layout != SfLayout.layout_linear, layout == SfLayout.layout_8x4


def fp4_quantize(
    input: Tensor,
    global_scale: Tensor | float | None = None,
    sf_vec_size: int = 16,
    sf_use_ue8m0: bool = False,
    is_sf_swizzled_layout: bool = True,
    is_sf_8x4_layout: bool = False,
    is_global_scale_inversed: bool = False,
    enable_pdl: bool | None = None,
    backend: str = "auto",
    nvfp4_4over6: object = None,
    *,
    batch_invariant: bool = False,
) -> tuple[Tensor, Tensor]:
    """uint8 codes [..., K/2], and a uint8 matrix of scales, which is padded if it is swizzled.

    NVFP4 needs `global_scale`: about 2688 / amax, or its reciprocal if `is_global_scale_inversed`.
    """
    if backend not in ("auto", "cuda", "cute-dsl"):
        raise ArgumentError(f"backend is {backend!r}, but must be 'auto', 'cuda' or 'cute-dsl'")
    if nvfp4_4over6 is not None:
        raise cannot_honour("nvfp4_4over6", nvfp4_4over6, "a block's peak is always scaled to 6")
    if input.ndim >= 2 and input.shape[-2] > 1 and input.stride(-2) == 1 and input.stride(-1) != 1:
        raise ArgumentError(
            "input is column-major, which FlashInfer would quantize along its columns. For that, "
            "pass input.mT and transpose the results. For rows, pass input.contiguous()"
        )
    format = _fp4.format_of(sf_vec_size, sf_use_ue8m0, is_sf_swizzled_layout, is_sf_8x4_layout)
    if global_scale is None and batch_invariant:
        global_scale = 1.0  # FlashInfer documents this default, for this mode alone.
    scale = _fp4.global_scale("global_scale", global_scale, format, input)
    if scale is not None and is_global_scale_inversed:
        scale = 1 / scale
    return ops.quantize(input, format, encode_scale=scale)


def e2m1_and_ufp8sf_scale_to_float(
    e2m1_tensor: Tensor,
    ufp8_scale_tensor: Tensor,
    global_scale_tensor: Tensor | float | None = None,
    sf_vec_size: int = 16,
    ufp8_type: int = 1,
    is_sf_swizzled_layout: bool = True,
    is_sf_8x4_layout: bool = False,
) -> Tensor:
    """float32 [..., K] on the CPU. `ufp8_type` is 1 for E4M3 scales, and 0 for E8M0.

    NVFP4 needs `global_scale_tensor`, the decode scale, which is about amax / 2688.
    """
    if ufp8_type not in (0, 1):
        raise ArgumentError(f"ufp8_type is {ufp8_type}, but must be 1 for E4M3 or 0 for E8M0")
    if is_sf_8x4_layout and not is_sf_swizzled_layout:
        raise ArgumentError("is_sf_8x4_layout is true, but is_sf_swizzled_layout is false")
    format = _fp4.format_of(sf_vec_size, ufp8_type == 0, is_sf_swizzled_layout, is_sf_8x4_layout)
    codes = _fp4.code_bytes("e2m1_tensor", e2m1_tensor)
    scales = _fp4.scale_bytes("ufp8_scale_tensor", ufp8_scale_tensor, format).to(codes.device)
    if not is_sf_swizzled_layout and scales.ndim == 1 and codes.ndim >= 1:
        rows, cols = math.prod(codes.shape[:-1]), 2 * codes.shape[-1] // sf_vec_size
        if len(scales) == rows * cols:
            scales = scales.view(rows, cols)
    scale = _fp4.global_scale("global_scale_tensor", global_scale_tensor, format, codes)
    return ops.dequantize(codes, scales, format, dtype=torch.float32, decode_scale=scale).cpu()


def block_scale_interleave(unswizzled_sf: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Scales [R, C] or [E, R, C], swizzled and flat. Each matrix is padded by itself."""
    flat = _fp4.relayout("unswizzled_sf", unswizzled_sf, "nvfp4", "nvfp4:swizzled").flatten()
    if out is None:
        return flat
    if (out.dtype, out.shape, out.device) != (flat.dtype, flat.shape, flat.device):
        raise ArgumentError(
            f"out is {out.dtype} {list(out.shape)} on {out.device}, but must be "
            f"{flat.dtype} {list(flat.shape)} on {flat.device}"
        )
    return out.copy_(flat)


def mxfp4_quantize(
    a: Tensor,
    backend: str = "auto",
    enable_pdl: bool | None = None,
    sfLayout: int = SfLayout.layout_128x4,
    *,
    batch_invariant: bool = False,
) -> tuple[Tensor, Tensor]:
    """Codes and scales, on the device of `a`."""
    return fp4_quantize(a, None, 32, True, *_layout_flags(sfLayout), backend=backend)


def mxfp4_dequantize(a_fp4: Tensor, a_sf: Tensor, sfLayout: int = SfLayout.layout_128x4) -> Tensor:
    """float32 on the CPU."""
    return e2m1_and_ufp8sf_scale_to_float(a_fp4, a_sf, None, 32, 0, *_layout_flags(sfLayout))
