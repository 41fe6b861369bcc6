"""What FlashInfer's and TensorRT-LLM's calls share."""

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError

Scalar = Tensor | float | None


def format_of(sf_vec_size: int, is_e8m0: bool, is_swizzled: bool, is_8x4: bool = False) -> str:
    if sf_vec_size != (32 if is_e8m0 else 16):
        raise ArgumentError(
            f"sf_vec_size is {sf_vec_size} with {'E8M0' if is_e8m0 else 'E4M3'} scales, but must "
            "be 16 with E4M3 (NVFP4) or 32 with E8M0 (MXFP4)"
        )
    layout = (":swizzled8x4" if is_8x4 else ":swizzled") if is_swizzled else ""
    return ("mxfp4" if is_e8m0 else "nvfp4") + layout


def scalar(value: Scalar, like: Tensor) -> Tensor:
    """None is 1."""
    if isinstance(value, Tensor):
        if value.dtype != torch.float32 or value.device != like.device:
            value = value.to(like.device, torch.float32)
        return value.flatten() if value.ndim > 1 else value
    return like.new_full((), 1.0 if value is None else value, dtype=torch.float32)


def global_scale(value: Scalar, format: str, like: Tensor) -> Tensor | None:
    """MXFP4 has none, and ignores one."""
    return scalar(value, like) if format.startswith("nvfp4") else None


def quantize(input: Tensor, encode_scale: Scalar, format: str) -> tuple[Tensor, Tensor]:
    return ops.quantize(input, format, encode_scale=global_scale(encode_scale, format, input))


def as_bytes(name: str, tensor: Tensor) -> Tensor:
    if tensor.element_size() != 1:
        raise ArgumentError(f"{name} is {tensor.dtype}, but must be uint8 or another one-byte type")
    return tensor if tensor.dtype == torch.uint8 else tensor.view(torch.uint8)


def relayout(name: str, scales: Tensor, source: str, target: str) -> Tensor:
    """Bytes move alike in either FP4 format."""
    if scales.ndim not in (2, 3):
        raise ArgumentError(f"{name} has shape {list(scales.shape)}, but must be 2-D or 3-D")
    m, k = scales.shape[-2], 16 * scales.shape[-1]
    return ops.relayout(as_bytes(name, scales), source, target, m, k).view(scales.dtype)
