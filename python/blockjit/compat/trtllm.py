"""In place of TensorRT-LLM's FP4 ops, `torch.ops.trtllm`, and its `Linear`."""

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError
from . import _fp4
from ._keywords import also_named
from ._trtllm_linear import Linear, QuantAlgo, QuantConfig

__all__ = [
    "Linear",
    "QuantAlgo",
    "QuantConfig",
    "block_scale_interleave_reverse",
    "fp4_gemm",
    "fp4_quantize",
    "nvfp4_block_scale_interleave_reverse",
]

_SWIZZLED = "nvfp4:swizzled"


@also_named(
    globalScale="global_scale",
    sfVecSize="sf_vec_size",
    sfUseUE8M0="sf_use_ue8m0",
    isSfSwizzledLayout="is_sf_swizzled_layout",
)
def fp4_quantize(
    input: Tensor,
    global_scale: Tensor | float | None,
    sf_vec_size: int,
    sf_use_ue8m0: bool = False,
    is_sf_swizzled_layout: bool = True,
) -> tuple[Tensor, Tensor]:
    """uint8 codes [..., K/2] and flat uint8 scales. NVFP4 needs `global_scale`: 2688 / amax."""
    format = _fp4.format_of(sf_vec_size, sf_use_ue8m0, is_sf_swizzled_layout)
    scale = _fp4.global_scale("global_scale", global_scale, format, input)
    codes, scales = ops.quantize(input, format, encode_scale=scale)
    return codes, scales.flatten()


@also_named(
    mat1Scale="mat1_scale",
    mat2Scale="mat2_scale",
    globalScale="alpha",
    sfUseUE8M0="sf_use_ue8m0",
    fp4GemmType="sf_use_ue8m0",
)
def fp4_gemm(
    mat1: Tensor,
    mat2: Tensor,
    mat1_scale: Tensor,
    mat2_scale: Tensor,
    alpha: Tensor | float,
    sf_use_ue8m0: int,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """alpha * mat1 [M, K/2] @ mat2 [N, K/2].T, from swizzled scales. It is float16 by default.

    `sf_use_ue8m0`, which TensorRT-LLM now calls `fp4GemmType`, is 0 for NVFP4 and 1 for MXFP4. With
    MXFP4, `mat1` may be MXFP8 codes [M, K].
    """
    if sf_use_ue8m0 not in (0, 1):
        raise ArgumentError(f"fp4GemmType is {sf_use_ue8m0}, but must be 0 (NVFP4) or 1 (MXFP4)")
    format = "mxfp4:swizzled" if sf_use_ue8m0 else _SWIZZLED
    is_w4a8 = sf_use_ue8m0 and mat1.dtype == torch.float8_e4m3fn
    return ops.gemm(
        (mat1, _fp4.scale_bytes("mat1_scale", mat1_scale, format)),
        (mat2, _fp4.scale_bytes("mat2_scale", mat2_scale, format)),
        format,
        a_format="mxfp8:swizzled" if is_w4a8 else format,
        alpha=_fp4.scalar("alpha", alpha, mat1),
        dtype=out_dtype or torch.float16,
    )


@also_named(input="block_scale")
def nvfp4_block_scale_interleave_reverse(block_scale: Tensor) -> Tensor:
    """Swizzled scales as row-major ones. Both have the padded shape, [R, C] or [E, R, C]."""
    if block_scale.ndim >= 2 and (block_scale.shape[-2] % 128 or block_scale.shape[-1] % 4):
        raise ArgumentError(
            f"block_scale has shape {list(block_scale.shape)}, but must keep its padding: "
            "rows to a multiple of 128, and columns to a multiple of 4"
        )
    return _fp4.relayout("block_scale", block_scale, _SWIZZLED, "nvfp4")


# TensorRT-LLM's current name for it.
block_scale_interleave_reverse = nvfp4_block_scale_interleave_reverse
