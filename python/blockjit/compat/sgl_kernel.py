"""In place of `sgl_kernel`."""

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError

__all__ = ["fp8_blockwise_scaled_mm"]


def fp8_blockwise_scaled_mm(
    mat_a: Tensor, mat_b: Tensor, scales_a: Tensor, scales_b: Tensor, out_dtype: torch.dtype
) -> Tensor:
    """mat_a [M, K] in 1x128 blocks, times mat_b [K, N] in 128x128 blocks.

    scales_a is [M, K/128] and scales_b is [K/128, N/128], with any strides. mat_b is much faster
    if it is column-major, as `weight.t()` is.
    """
    if mat_a.ndim < 2 or mat_b.ndim != 2 or mat_a.shape[-1] != mat_b.shape[0]:
        raise ArgumentError(
            f"mat_a has shape {list(mat_a.shape)} and mat_b {list(mat_b.shape)}, "
            "but they must be [M, K] and [K, N]"
        )
    grid = [(size + 127) // 128 for size in mat_b.shape]
    if list(scales_b.shape) != grid:
        raise ArgumentError(
            f"scales_b has shape {list(scales_b.shape)}, but mat_b {list(mat_b.shape)} needs {grid}"
        )
    b = (mat_b.t(), scales_b.t())
    return ops.gemm((mat_a, scales_a), b, "e4m3:128x128", a_format="e4m3:1x128", dtype=out_dtype)
