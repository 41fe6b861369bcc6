"""In place of vLLM's CPU ops, `torch.ops._C`. These also take CUDA tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError

__all__ = ["convert_weight_packed", "fp8_scaled_mm_cpu"]


def convert_weight_packed(weight: Tensor) -> Tensor:
    """FP8 weights [N, K] in their device's fastest form, only for `fp8_scaled_mm_cpu`."""
    if weight.dtype != torch.float8_e4m3fn or weight.ndim != 2:
        raise ArgumentError(
            f"weight is {weight.dtype} {list(weight.shape)}, but must be torch.float8_e4m3fn [N, K]"
        )
    return ops.pack(weight, "e4m3:128x128") if weight.is_cpu else weight.contiguous()


def fp8_scaled_mm_cpu(
    mat1: Tensor,
    mat2: Tensor,
    scales2: Tensor,
    block_size: Sequence[int],
    bias: Tensor | None,
    out_dtype: torch.dtype,
    is_vnni: bool,
) -> Tensor:
    """mat1 [M, K] @ mat2.T + bias, where mat2 [N, K] has a scale for each block of `block_size`.

    `is_vnni` says that mat2 is from `convert_weight_packed`.
    """
    if len(block_size) != 2:
        raise ArgumentError(f"block_size is {block_size}, but must be [rows, columns]")
    is_packed = is_vnni and mat2.is_cpu
    dtype = torch.uint8 if is_packed else torch.float8_e4m3fn
    if mat2.dtype != dtype:
        raise ArgumentError(
            f"mat2 is {mat2.dtype} on {mat2.device}, but with is_vnni={is_vnni} it must be "
            + ("what convert_weight_packed returned for that device" if is_vnni else f"{dtype}")
        )
    format = f"e4m3:{int(block_size[0])}x{int(block_size[1])}"
    if scales2.dtype != torch.float32:
        raise ArgumentError(f"scales2 is {scales2.dtype}, but must be torch.float32")
    return ops.gemm(mat1, (mat2, scales2), format, bias=bias, dtype=out_dtype, is_packed=is_packed)
