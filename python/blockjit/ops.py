"""The kernels as PyTorch ops, which make their outputs and run under `torch.compile`.

Formats are text, such as "e4m3:128x128" or "nvfp4:swizzled". FP4 codes are uint8 [..., K/2].
Leading dimensions are rows of one matrix. There are no gradients: `backward` raises.
"""

from typing import cast

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from . import _core, _library  # noqa: F401
from ._autograd import stand_ins_of
from ._errors import ArgumentError

__all__ = ["dequantize", "gemm", "pack", "quantize", "relayout", "unpack"]

_ops = torch.ops.blockjit
_shortcut = _core.Shortcut()


def _scalar(value: Tensor | float | None, like: Tensor) -> Tensor | None:
    if value is None or isinstance(value, Tensor):
        return value
    return like.new_full((), value, dtype=torch.float32)


def gemm(
    a: Tensor | tuple[Tensor, Tensor],
    b: tuple[Tensor, Tensor],
    b_format: str,
    *,
    a_format: str | None = None,
    bias: Tensor | None = None,
    alpha: Tensor | float | None = None,
    dtype: torch.dtype | None = None,
    is_packed: bool = False,
) -> Tensor:
    """alpha * a @ b.T + bias. `b` is (codes, scales), and so is `a` if it has an `a_format`.

    `dtype` is by default that of `a`, or bfloat16 if `a` is quantized. `is_packed` says that the
    codes of `b` are from this module's `pack`. NVFP4 needs `alpha`: the product of the operands'
    decode scales.
    """
    if isinstance(a, Tensor) != (a_format is None):
        raise ArgumentError("gemm: a must be (codes, scales) if and only if a_format is given")
    if isinstance(b, Tensor):
        raise ArgumentError("gemm: b is one tensor, but must be (codes, scales)")
    values, scales = (a, None) if isinstance(a, Tensor) else a
    if dtype is None:
        dtype = values.dtype if scales is None else torch.bfloat16
    if alpha is not None:
        alpha = _scalar(alpha, values)
    arguments = (values, scales, a_format, *b, b_format, is_packed, bias, alpha, dtype)
    may_skip_dispatcher = not is_dynamo_compiling() and not stand_ins_of(values, scales, *b)
    if may_skip_dispatcher and (out := _shortcut.gemm(*arguments)) is not None:
        return out
    return cast(Tensor, _ops.gemm.default(*arguments))


def quantize(
    input: Tensor,
    format: str,
    *,
    encode_scale: Tensor | float | None = None,
    rounding: str = "ceil",
    static_scale: Tensor | float | None = None,
) -> tuple[Tensor, Tensor]:
    """Codes, and a matrix of scales with any padding. NVFP4 needs `encode_scale`.

    FP8 with float32 scales may have a calibrated `static_scale`, which every block then takes.
    """
    codes, scales = _ops.quantize.default(
        input, format, _scalar(encode_scale, input), rounding, _scalar(static_scale, input)
    )
    return codes, scales


def dequantize(
    codes: Tensor,
    scales: Tensor,
    format: str,
    *,
    dtype: torch.dtype = torch.bfloat16,
    decode_scale: Tensor | float | None = None,
    encode_scale: Tensor | float | None = None,
) -> Tensor:
    """NVFP4 needs `decode_scale`, to multiply by, or else `encode_scale`, to divide by."""
    either = _scalar(decode_scale, codes), _scalar(encode_scale, codes)
    return cast(Tensor, _ops.dequantize.default(codes, scales, format, dtype, *either))


def relayout(scales: Tensor, in_format: str, out_format: str, m: int, k: int) -> Tensor:
    """The scales of a matrix [m, k] in another layout. With 3 dimensions, they are a stack."""
    return cast(Tensor, _ops.relayout.default(scales, in_format, out_format, m, k))


def pack(codes: Tensor, format: str) -> Tensor:
    """Codes [N, K] in the layout that the CPU reads fastest. It is for `gemm`, not to store."""
    return cast(Tensor, _ops.pack.default(codes, format))


def unpack(packed: Tensor, format: str, k: int) -> Tensor:
    """The codes [N, K] that `pack` was given."""
    return cast(Tensor, _ops.unpack.default(packed, format, k))
