"""What the ops of `torch.ops.blockjit` share. Each op is a function that makes its outputs, which
tracing also uses, and one that fills them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _core
from ._autograd import without_gradient
from ._errors import ArgumentError
from ._formats import Format, float_name, parse
from ._packing import as_packed

_library = torch.library.Library("blockjit", "DEF")  # type: ignore[no-untyped-call]


def _need_one_device(op: str, arguments: dict[str, object]) -> None:
    (first, device), *others = (
        (name, each.device) for name, each in arguments.items() if isinstance(each, Tensor)
    )
    for name, other in others:
        if other != device:
            raise ArgumentError(f"{op}: {name} is on {other}, but {first} is on {device}")


def register(
    schema: str, allocate: Callable[..., object], fill: Callable[..., None], *tags: torch.Tag
) -> None:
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
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))  # type: ignore[no-untyped-call]
    _library.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    op = getattr(torch.ops.blockjit, name).default
    _library.impl(name, without_gradient(op), "Autograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"blockjit::{name}", fake, lib=_library)


@functools.lru_cache(maxsize=4096)
def handle(spec: str, device: torch.device) -> Any:  # noqa: ANN401
    return _core.compile(spec, str(device))


def need_rank(name: str, tensor: Tensor, least: int, most: float, shape: str) -> None:
    if not least <= tensor.ndim <= most:
        raise ArgumentError(f"{name} has shape {list(tensor.shape)}, but must be {shape}")


def as_matrix(tensor: Tensor) -> Tensor:
    return (
        tensor if tensor.ndim == 2 else tensor.flatten(0, -2) if tensor.ndim > 2 else tensor[None]
    )


def _readable(codes: Tensor, scales: Tensor, format: Format) -> tuple[Tensor, Tensor]:
    """It copies only what a kernel cannot read in place."""
    if format.per_byte == 2 and codes.stride(-1) != 1:
        codes = codes.contiguous()
    return codes, scales.contiguous() if format.is_swizzled else scales


def as_operand(codes: Tensor, scales: Tensor, format: Format) -> tuple[Tensor, Tensor]:
    codes, scales = _readable(codes, scales, format)
    has_leading_rows = codes.ndim > 2 and scales.shape[:-1] == codes.shape[:-1]
    if has_leading_rows and format.block_rows == 1 and not format.is_swizzled:
        scales = as_matrix(scales)
    return as_matrix(codes), scales


def as_activations(
    name: str, values: Tensor, scales: Tensor | None, format: str | None
) -> tuple[str, int, tuple[Tensor, Tensor | None]]:
    """Their format's text, their K, and the operand. `name` is for an error about their dtype."""
    if format is None or scales is None:
        return float_name(name, values.dtype), values.shape[-1], (as_matrix(values), scales)
    parsed = parse(format)
    return parsed.text, values.shape[-1] * parsed.per_byte, as_operand(values, scales, parsed)


def weights_text(name: str, codes: Tensor, format: str | None) -> str:
    """Weights with no format are plain floats. `name` is for an error about their dtype."""
    return float_name(name, codes.dtype) if format is None else parse(format).text


def as_weights(
    codes: Tensor, scales: Tensor | None, format: str | None, is_packed: bool, k: int
) -> tuple[object, Tensor | None]:
    """For a matrix or a stack."""
    if format is not None and scales is not None:
        codes, scales = _readable(codes, scales, parse(format))
    return as_packed(codes, format, k) if is_packed else codes, scales
