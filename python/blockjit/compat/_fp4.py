"""What FlashInfer's and TensorRT-LLM's calls share."""

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError
from .._formats import as_bytes

Scalar = Tensor | float | None


def format_of(sf_vec_size: int, is_e8m0: bool, is_swizzled: bool, is_8x4: bool = False) -> str:
    if sf_vec_size != (32 if is_e8m0 else 16):
        raise ArgumentError(
            f"sf_vec_size is {sf_vec_size} with {'E8M0' if is_e8m0 else 'E4M3'} scales, but must "
            "be 16 with E4M3 (NVFP4) or 32 with E8M0 (MXFP4)"
        )
    layout = (":swizzled8x4" if is_8x4 else ":swizzled") if is_swizzled else ""
    return ("mxfp4" if is_e8m0 else "nvfp4") + layout


def scalar(name: str, value: Scalar, like: Tensor) -> Tensor:
    if value is None:
        # Taking 1 would round the block scales of small values to zero.
        raise ArgumentError(f"{name} is None, but must be given")
    if not isinstance(value, Tensor):
        return like.new_full((), value, dtype=torch.float32)
    if value.dtype != torch.float32 or value.device != like.device:
        value = value.to(like.device, torch.float32)
    return value.flatten() if value.ndim > 1 else value


def global_scale(name: str, value: Scalar, format: str, like: Tensor) -> Tensor | None:
    """NVFP4 needs one. MXFP4 has none, and ignores one."""
    if not format.startswith("nvfp4"):
        return None
    scale = scalar(f"NVFP4's {name}", value, like)
    if scale.numel() != 1:
        raise ArgumentError(
            f"blockjit cannot honour a {name} of {scale.numel()} values: it takes one for the "
            "whole tensor, and not one a row",
            "unsupported",
        )
    return scale


def code_bytes(name: str, codes: Tensor) -> Tensor:
    return as_bytes(name, codes, torch.float4_e2m1fn_x2)


def scale_bytes(name: str, scales: Tensor, format: str) -> Tensor:
    own = torch.float8_e4m3fn if format.startswith("nvfp4") else torch.float8_e8m0fnu
    return as_bytes(name, scales, own)


def relayout(name: str, scales: Tensor, source: str, target: str) -> Tensor:
    """Bytes move alike in either FP4 format."""
    if scales.ndim not in (2, 3):
        raise ArgumentError(f"{name} has shape {list(scales.shape)}, but must be 2-D or 3-D")
    m, k = scales.shape[-2], 16 * scales.shape[-1]
    bits = as_bytes(name, scales, torch.float8_e4m3fn, torch.float8_e8m0fnu)
    return ops.relayout(bits, source, target, m, k).view(scales.dtype)
