"""Registers `torch.ops.blockjit`. Each op is a function that makes its outputs, which tracing also
uses, and one that fills them."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _core, _kernel
from ._autograd import without_gradient
from ._errors import ArgumentError
from ._formats import Format, float_name, parse

_library = torch.library.Library("blockjit", "DEF")  # type: ignore[no-untyped-call]


def _need_one_device(op: str, arguments: dict[str, object]) -> None:
    (first, device), *others = (
        (name, each.device) for name, each in arguments.items() if isinstance(each, Tensor)
    )
    for name, other in others:
        if other != device:
            raise ArgumentError(f"{op}: {name} is on {other}, but {first} is on {device}")


def _register(schema: str, allocate: Callable[..., object], fill: Callable[..., None]) -> None:
    def run(*arguments: object) -> object:
        # On a new thread, this is what passes PyTorch's thread count on to OpenMP.
        torch.get_num_threads()
        out = allocate(*arguments)
        fill(out, *arguments)
        return out

    def fake(*arguments: object) -> object:
        # One meta tensor among real ones also leads here, where nothing fills the outputs.
        _need_one_device(name, dict(zip(parameters, arguments, strict=False)))
        return allocate(*arguments)

    parameters = list(inspect.signature(allocate).parameters)
    # `torch.library.custom_op` would add some 20 microseconds to each call.
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))  # type: ignore[no-untyped-call]
    _library.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    op = getattr(torch.ops.blockjit, name).default
    _library.impl(name, without_gradient(op), "Autograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"blockjit::{name}", fake, lib=_library)


@functools.lru_cache(maxsize=4096)
def _handle(spec: str, device: torch.device) -> Any:  # noqa: ANN401
    return _core.compile(spec, str(device))


def _need_rank(name: str, tensor: Tensor, least: int, most: float, shape: str) -> None:
    if not least <= tensor.ndim <= most:
        raise ArgumentError(f"{name} has shape {list(tensor.shape)}, but must be {shape}")


def _matrix(tensor: Tensor) -> Tensor:
    return (
        tensor if tensor.ndim == 2 else tensor.flatten(0, -2) if tensor.ndim > 2 else tensor[None]
    )


def _operand(codes: Tensor, scales: Tensor, format: Format) -> tuple[Tensor, Tensor]:
    """It copies only what a kernel cannot read in place."""
    if format.per_byte == 2 and codes.stride(-1) != 1:
        codes = codes.contiguous()
    if format.is_swizzled:
        scales = scales.contiguous()
    elif format.block_rows == 1 and codes.ndim > 2 and scales.shape[:-1] == codes.shape[:-1]:
        scales = _matrix(scales)
    return _matrix(codes), scales


def _gemm_out(
    a: Tensor,
    a_scales: Tensor | None,
    a_format: str | None,
    b: Tensor,
    b_scales: Tensor,
    b_format: str,
    is_packed: bool,
    bias: Tensor | None,
    alpha: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    _need_rank("gemm: a", a, 1, math.inf, "[..., K]")
    _need_rank("gemm: b", b, 2, 2, "[N, K]")
    return a.new_empty((*a.shape[:-1], b.shape[0]), dtype=dtype)


def _gemm(
    out: Tensor,
    a: Tensor,
    a_scales: Tensor | None,
    a_format: str | None,
    b: Tensor,
    b_scales: Tensor,
    b_format: str,
    is_packed: bool,
    bias: Tensor | None,
    alpha: Tensor | None,
    dtype: torch.dtype,
) -> None:
    if alpha is None and any(
        each and parse(each).has_global_scale for each in (a_format, b_format)
    ):
        raise ArgumentError(
            "gemm: nvfp4 needs an alpha, the product of the operands' decode scales"
        )
    k = a.shape[-1]
    if a_format is None or a_scales is None:
        a_text, left = float_name("gemm: the dtype of a", a.dtype), (_matrix(a), a_scales)
    else:
        format = parse(a_format)
        a_text, left, k = format.text, _operand(a, a_scales, format), k * format.per_byte
    format = parse(b_format)
    codes, scales = _operand(b, b_scales, format)
    out_text = float_name("gemm: the output's dtype", dtype)
    spec = f"gemm n={b.shape[0]} k={k} a={a_text} b={format.text} out={out_text}"
    if bias is not None:
        spec += f" bias={float_name('gemm: the dtype of bias', bias.dtype)}"
    right = (_core.packed_in(codes) if is_packed else codes, scales)
    _kernel.gemm(_handle(spec, a.device), a=left, b=right, out=_matrix(out), bias=bias, alpha=alpha)


def _quantize_out(
    input: Tensor,
    format: str,
    encode_scale: Tensor | None,
    rounding: str,
    static_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    _need_rank("quantize: input", input, 1, math.inf, "[..., K]")
    m, k = math.prod(input.shape[:-1]), input.shape[-1]
    return parse(format).empty_codes(input, input.shape), parse(format).empty_scales(input, m, k)


def _quantize(
    out: tuple[Tensor, Tensor],
    input: Tensor,
    format: str,
    encode_scale: Tensor | None,
    rounding: str,
    static_scale: Tensor | None = None,
) -> None:
    if rounding not in ("ceil", "floor"):
        raise ArgumentError(f"quantize: rounding is {rounding!r}, but must be 'ceil' or 'floor'")
    if encode_scale is None and parse(format).has_global_scale:
        raise ArgumentError("quantize: nvfp4 needs an encode_scale, such as 2688 / amax")
    source = float_name("quantize: the dtype of input", input.dtype)
    spec = f"quantize k={input.shape[-1]} in={source} out={parse(format).text} rounding={rounding}"
    _kernel.quantize(
        _handle(spec, input.device),
        input=_matrix(input),
        out=(_matrix(out[0]), out[1]),
        encode_scale=encode_scale,
        static_scale=static_scale,
    )


def _dequantize_out(
    codes: Tensor,
    scales: Tensor,
    format: str,
    dtype: torch.dtype,
    decode_scale: Tensor | None,
    encode_scale: Tensor | None,
) -> Tensor:
    _need_rank("dequantize: codes", codes, 1, math.inf, "[..., K]")
    k = codes.shape[-1] * parse(format).per_byte
    return codes.new_empty((*codes.shape[:-1], k), dtype=dtype)


def _dequantize(
    out: Tensor,
    codes: Tensor,
    scales: Tensor,
    format: str,
    dtype: torch.dtype,
    decode_scale: Tensor | None,
    encode_scale: Tensor | None,
) -> None:
    result = float_name("dequantize: dtype", dtype)
    spec = f"dequantize k={out.shape[-1]} in={parse(format).text} out={result}"
    _kernel.dequantize(
        _handle(spec, codes.device),
        input=_operand(codes, scales, parse(format)),
        out=_matrix(out),
        decode_scale=decode_scale,
        encode_scale=encode_scale,
    )


def _relayout_out(scales: Tensor, in_format: str, out_format: str, m: int, k: int) -> Tensor:
    _need_rank("relayout: scales", scales, 1, 3, "one matrix's, or a stack of them")
    return parse(out_format).empty_scales(scales, m, k, *scales.shape[:-2])


def _relayout(out: Tensor, scales: Tensor, in_format: str, out_format: str, m: int, k: int) -> None:
    spec = f"relayout k={k} in={parse(in_format).text} out={parse(out_format).text}"
    if parse(in_format).is_swizzled:
        scales = scales.contiguous()
    _kernel.relayout(_handle(spec, scales.device), input=scales, out=out, m=m)


def _pack_out(codes: Tensor, format: str) -> Tensor:
    _need_rank("pack: codes", codes, 2, 2, "[N, K]")
    n, row_bytes = map(int, codes.shape)
    # It keeps N rows, since the shape of a GEMM's output must follow from its inputs'.
    return codes.new_empty((n, -(-_core.packed_bytes(n, row_bytes) // n)), dtype=torch.uint8)


def _pack(out: Tensor, codes: Tensor, format: str) -> None:
    whole = codes.contiguous() if parse(format).per_byte == 2 else codes
    out.view(-1)[_core.pack(whole, format, out).nbytes :] = 0


def _unpack_out(packed: Tensor, format: str, k: int) -> Tensor:
    _need_rank("unpack: packed", packed, 2, 2, "what pack gives")
    return parse(format).empty_codes(packed, (packed.shape[0], k))


def _unpack(out: Tensor, packed: Tensor, format: str, k: int) -> None:
    _core.unpack(packed, format, out)


_register(
    "gemm(Tensor a, Tensor? a_scales, str? a_format, Tensor b, Tensor b_scales, str b_format,"
    " bool is_packed, Tensor? bias, Tensor? alpha, ScalarType dtype) -> Tensor",
    _gemm_out,
    _gemm,
)
_register(
    "quantize(Tensor input, str format, Tensor? encode_scale, str rounding,"
    " Tensor? static_scale=None) -> (Tensor, Tensor)",
    _quantize_out,
    _quantize,
)
_register(
    "dequantize(Tensor codes, Tensor scales, str format, ScalarType dtype, Tensor? decode_scale,"
    " Tensor? encode_scale) -> Tensor",
    _dequantize_out,
    _dequantize,
)
_register(
    "relayout(Tensor scales, str in_format, str out_format, SymInt m, SymInt k) -> Tensor",
    _relayout_out,
    _relayout,
)
_register("pack(Tensor codes, str format) -> Tensor", _pack_out, _pack)
_register("unpack(Tensor packed, str format, SymInt k) -> Tensor", _unpack_out, _unpack)
