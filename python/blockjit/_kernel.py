"""Handles, on any library's tensors."""

import sys
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from . import _core
from ._errors import ArgumentError

if TYPE_CHECKING:
    import torch

# PyTorch's, or anything that has DLPack or the buffer protocol.
Tensor: TypeAlias = Any
# A tensor, or (codes, scales).
Operand: TypeAlias = Any

_Handle: TypeAlias = _core.Gemm | _core.Quantize | _core.Dequantize | _core.Relayout


def _split(name: str, operand: Operand) -> tuple[Tensor, Tensor]:
    if not isinstance(operand, (tuple, list)):
        return operand, None
    if len(operand) != 2:
        raise ArgumentError(f"{name} has {len(operand)} items, but must be (codes, scales)")
    return operand[0], operand[1]


class Kernel:
    """What `compile` returns. Many threads may call one at once, and a call releases the GIL.

    A call takes the fields of the op's C++ arguments as keywords, with `input` for `in`, and
    writes `out`. On a GPU, if `out` is PyTorch's and no `stream` is given, it uses PyTorch's
    current stream, and takes any workspace that it lacks from PyTorch's allocator.
    """

    __module__ = "blockjit"

    def __init__(self, handle: _Handle) -> None:
        self._handle = handle

    @property
    def spec(self) -> str:
        """In its canonical form."""
        return self._handle.spec

    @property
    def device(self) -> str:
        return self._handle.device

    @property
    def target(self) -> str:
        return self._handle.target

    def variant(self, m: int) -> str:
        """The name of the variant that serves `m`."""
        return self._handle.variant(m)

    def workspace_bytes(self, max_m: int) -> int:
        """The workspace that is enough for every M up to `max_m`."""
        return self._handle.workspace_bytes(max_m)

    @overload
    def __call__(
        self,
        *,
        a: Operand,
        b: Operand,
        out: Tensor,
        bias: Tensor = None,
        alpha: Tensor = None,
        workspace: Tensor = None,
        stream: int | None = None,
    ) -> None: ...

    @overload
    def __call__(
        self,
        *,
        input: Operand,
        out: Operand,
        encode_scale: Tensor = None,
        computed_encode_scale: Tensor = None,
        decode_scale: Tensor = None,
        m: int | None = None,
        workspace: Tensor = None,
        stream: int | None = None,
    ) -> None: ...

    def __call__(self, **arguments: object) -> None:
        _CALLS[type(self._handle)](self._handle, **arguments)

    def __repr__(self) -> str:
        return f"blockjit.compile({self.spec!r}, {self.device!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return compile, (self.spec, self.device)


def _queue(
    handle: _Handle, out: Tensor, workspace: Tensor, stream: int | None
) -> tuple[Tensor, int]:
    """`out` is the call's output matrix, which has a row for each of M."""
    torch = sys.modules.get("torch")
    if stream is not None or torch is None or not isinstance(out, torch.Tensor) or not out.is_cuda:
        return workspace, stream or 0
    if workspace is None and (size := handle.workspace_bytes(len(out) if out.ndim else 0)):
        # The allocator reuses it only for later work on the same stream.
        workspace = out.new_empty(size, dtype=torch.uint8)
    return workspace, torch.cuda.current_stream(out.device).cuda_stream


def gemm(
    handle: _core.Gemm,
    *,
    a: Operand,
    b: Operand,
    out: Tensor,
    bias: Tensor = None,
    alpha: Tensor = None,
    workspace: Tensor = None,
    stream: int | None = None,
) -> None:
    queue = _queue(handle, out, workspace, stream)
    handle.run(*_split("gemm: a", a), *_split("gemm: b", b), out, bias, alpha, *queue)


def quantize(
    handle: _core.Quantize,
    *,
    input: Tensor,
    out: Operand,
    encode_scale: Tensor = None,
    computed_encode_scale: Tensor = None,
    workspace: Tensor = None,
    stream: int | None = None,
) -> None:
    codes, scales = _split("quantize: out", out)
    queue = _queue(handle, codes, workspace, stream)
    handle.run(input, codes, scales, encode_scale, computed_encode_scale, *queue)


def dequantize(
    handle: _core.Dequantize,
    *,
    input: Operand,
    out: Tensor,
    decode_scale: Tensor = None,
    encode_scale: Tensor = None,
    workspace: Tensor = None,
    stream: int | None = None,
) -> None:
    queue = _queue(handle, out, workspace, stream)
    handle.run(*_split("dequantize: in", input), out, decode_scale, encode_scale, *queue)


def relayout(
    handle: _core.Relayout,
    *,
    input: Tensor,
    out: Tensor,
    m: int | None = None,
    workspace: Tensor = None,
    stream: int | None = None,
) -> None:
    handle.run(input, out, m, *_queue(handle, out, workspace, stream))


_CALLS: dict[type, Any] = {
    _core.Gemm: gemm,
    _core.Quantize: quantize,
    _core.Dequantize: dequantize,
    _core.Relayout: relayout,
}


def compile(spec: str, device: "str | torch.device" = "cpu") -> Kernel:
    """A handle for a spec such as "gemm n=5120 k=5120 a=bf16 b=e4m3:128x128 out=bf16".

    `device` is "cpu", "cuda:N" or "cuda", which is "cuda:0". Keep the handle: releasing the last
    one frees its code.
    """
    return Kernel(_core.compile(spec, str(device)))


def pack(codes: Tensor, format: str) -> _core.PackedWeights:
    """Copies codes into the layout that the CPU reads fastest. Pass it as `b=(packed, scales)`."""
    return _core.pack(codes, format, None)
