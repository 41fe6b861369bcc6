"""Handles, on any library's tensors."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from . import _core
from ._errors import ArgumentError, counted
from ._template import TemplateSpec, core_spec

if TYPE_CHECKING:
    import torch

# PyTorch's, or anything that has DLPack or the buffer protocol.
Tensor: TypeAlias = Any
# A tensor, or (codes, scales).
Operand: TypeAlias = Any

_Handle: TypeAlias = (
    _core.Gemm
    | _core.Experts
    | _core.Quantize
    | _core.Dequantize
    | _core.Relayout
    | _core.TemplateKernel
)


def _split(name: str, operand: Operand) -> tuple[Tensor, Tensor]:
    if not isinstance(operand, (tuple, list)):
        return operand, None
    if len(operand) != 2:
        items = counted(len(operand), "item")
        raise ArgumentError(f"{name} has {items}, but must be (codes, scales)")
    return operand[0], operand[1]


def _tensors_of(operands: Iterable[Operand]) -> list[Tensor]:
    return [x for each in operands for x in (each if isinstance(each, (tuple, list)) else (each,))]


def _mark_written(*operands: Operand) -> None:
    """Makes `backward` raise if it needs the values that these had, as after any in-place op."""
    if torch := sys.modules.get("torch"):
        written = [each for each in _tensors_of(operands) if isinstance(each, torch.Tensor)]
        torch.autograd.graph.increment_version(written)


def _is_traced() -> bool:
    """`torch.compile` cannot trace a handle, so a call must then run between two of its graphs.

    `__call__` itself must disable tracing. PyTorch would run a helper for that as plain Python,
    where this is false.
    """
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling()


class Kernel:
    """What `compile` returns. Many threads may call one at once, and a call releases the GIL.

    A call takes the fields of the op's C++ arguments as keywords, with `input` for `in`, and
    writes `out`. On a GPU, if any tensor is PyTorch's and no `stream` is given, it uses PyTorch's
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

    def variant(self, m: int, *, in_place: bool | None = None) -> str:
        """The name of the variant that serves `m`. After tuning, it may depend on `in_place`."""
        return self._handle.variant(m, in_place)

    def workspace_bytes(self, max_m: int) -> int:
        """The workspace that is enough for every M up to `max_m`."""
        return self._handle.workspace_bytes(max_m)

    @overload
    def __call__(
        self,
        *,
        a: Operand,
        b: Operand,
        out: Operand,
        bias: Tensor = None,
        alpha: Tensor = None,
        group_starts: Tensor = None,
        group_counts: Tensor = None,
        out_encode_scale: Tensor = None,
        workspace: Tensor = None,
        stream: int | None = None,
    ) -> None: ...

    @overload
    def __call__(
        self,
        *,
        input: Operand,
        ids: Tensor,
        weights: Tensor,
        gate_up: Operand,
        down: Operand,
        out: Tensor,
        gate_up_bias: Tensor = None,
        down_bias: Tensor = None,
        gate_up_alpha: Tensor = None,
        down_alpha: Tensor = None,
        inner_encode_scale: Tensor = None,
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
        static_scale: Tensor = None,
        decode_scale: Tensor = None,
        m: int | None = None,
        workspace: Tensor = None,
        stream: int | None = None,
    ) -> None: ...

    def __call__(self, **arguments: object) -> None:
        run = self._run_op
        if _is_traced():
            run = sys.modules["torch"].compiler.disable(run)
        run(arguments)

    def _run_op(self, arguments: dict[str, object]) -> None:
        _CALLS[type(self._handle)](self._handle, **arguments)
        _mark_written(arguments["out"], arguments.get("computed_encode_scale"))

    def __repr__(self) -> str:
        return f"blockjit.compile({self.spec!r}, {self.device!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return compile, (self.spec, self.device)


class TemplateKernel(Kernel):
    """What `compile` returns for a template."""

    __module__ = "blockjit"
    _handle: _core.TemplateKernel

    def __init__(self, handle: _core.TemplateKernel) -> None:
        super().__init__(handle)
        self._written = handle.written
        self._is_cuda = handle.device != "cpu"

    def __call__(
        self,
        /,
        *,
        tasks: int | None = None,
        grid: int | Sequence[int] | None = None,
        threads: int | Sequence[int] | None = None,
        shared_bytes: int | None = None,
        stream: int | None = None,
        **arguments: object,
    ) -> None:
        """Takes the template's arguments by name: tensors, (codes, scales) and numbers.

        None leaves out an optional tensor, or a scalar that has a default. `tasks` is for the CPU
        and the other keywords are for a GPU, and each wins over what the template declares.
        """
        run = self._run_template
        if _is_traced():
            run = sys.modules["torch"].compiler.disable(run)
        run(arguments, (tasks, grid, threads, shared_bytes), stream)

    def _run_template(
        self, arguments: dict[str, object], launch: tuple[Any, Any, Any, Any], stream: int | None
    ) -> None:
        if stream is None and self._is_cuda:
            own = _first_on_gpu(_tensors_of(arguments.values()))
            stream = None if own is None else _current_stream(own)
        self._handle.run(arguments, *launch, stream)
        _mark_written(*map(arguments.get, self._written))

    def __reduce__(self) -> tuple[object, ...]:
        return compile, (TemplateSpec(self._handle.requested), self.device)


def _first_on_gpu(tensors: Iterable[Tensor]) -> Tensor:
    """Other libraries' tensors are ordered before any stream by DLPack, but PyTorch's are not."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    return next((each for each in tensors if isinstance(each, torch.Tensor) and each.is_cuda), None)


def _current_stream(tensor: Tensor) -> int:
    stream: int = sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream
    return stream


def _queue(
    handle: _Handle, out: Tensor, tensors: tuple[Tensor, ...], workspace: Tensor, stream: int | None
) -> tuple[Tensor, int]:
    """`out` is the one of the call's `tensors` that has a row for each of M."""
    torch = sys.modules.get("torch")
    if stream is not None or torch is None or handle.device == "cpu":
        return workspace, stream or 0
    if (own := _first_on_gpu(tensors)) is None:
        return workspace, 0
    shape = getattr(out, "shape", ())
    if workspace is None and (size := handle.workspace_bytes(shape[0] if shape else 0)):
        # The allocator reuses it only for later work on the same stream.
        workspace = own.new_empty(size, dtype=torch.uint8)
    return workspace, _current_stream(own)


def gemm(
    handle: _core.Gemm,
    *,
    a: Operand,
    b: Operand,
    out: Operand,
    bias: Tensor = None,
    alpha: Tensor = None,
    group_starts: Tensor = None,
    group_counts: Tensor = None,
    out_encode_scale: Tensor = None,
    workspace: Tensor = None,
    stream: int | None = None,
) -> None:
    result, scales = _split("gemm: out", out)
    tensors = (
        *_split("gemm: a", a),
        *_split("gemm: b", b),
        result,
        scales,
        bias,
        alpha,
        group_starts,
        group_counts,
        out_encode_scale,
    )
    handle.run(*tensors, *_queue(handle, result, tensors, workspace, stream))


def experts(
    handle: _core.Experts,
    *,
    input: Operand,
    ids: Tensor,
    weights: Tensor,
    gate_up: Operand,
    down: Operand,
    out: Tensor,
    gate_up_bias: Tensor = None,
    down_bias: Tensor = None,
    gate_up_alpha: Tensor = None,
    down_alpha: Tensor = None,
    inner_encode_scale: Tensor = None,
    workspace: Tensor = None,
    stream: int | None = None,
) -> None:
    tensors = (
        *_split("experts: in", input),
        ids,
        weights,
        *_split("experts: gate_up", gate_up),
        *_split("experts: down", down),
        out,
        gate_up_bias,
        down_bias,
        gate_up_alpha,
        down_alpha,
        inner_encode_scale,
    )
    handle.run(*tensors, *_queue(handle, out, tensors, workspace, stream))


def quantize(
    handle: _core.Quantize,
    *,
    input: Tensor,
    out: Operand,
    encode_scale: Tensor = None,
    computed_encode_scale: Tensor = None,
    static_scale: Tensor = None,
    workspace: Tensor = None,
    stream: int | None = None,
) -> None:
    codes, scales = _split("quantize: out", out)
    tensors = (input, codes, scales, encode_scale, computed_encode_scale, static_scale)
    handle.run(*tensors, *_queue(handle, codes, tensors, workspace, stream))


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
    tensors = (*_split("dequantize: in", input), out, decode_scale, encode_scale)
    handle.run(*tensors, *_queue(handle, out, tensors, workspace, stream))


def relayout(
    handle: _core.Relayout,
    *,
    input: Tensor,
    out: Tensor,
    m: int | None = None,
    workspace: Tensor = None,
    stream: int | None = None,
) -> None:
    handle.run(input, out, m, *_queue(handle, out, (input, out), workspace, stream))


_CALLS: dict[type, Any] = {
    _core.Gemm: gemm,
    _core.Experts: experts,
    _core.Quantize: quantize,
    _core.Dequantize: dequantize,
    _core.Relayout: relayout,
}


@overload
def compile(spec: TemplateSpec, device: "str | torch.device" = "cpu") -> TemplateKernel: ...


@overload
def compile(spec: str, device: "str | torch.device" = "cpu") -> Kernel: ...


def compile(spec: str | TemplateSpec, device: "str | torch.device" = "cpu") -> Kernel:
    """A handle for a spec such as "gemm n=5120 k=5120 a=bf16 b=e4m3:128x128 out=bf16".

    A template's spec is what `Template.spec` returns, or text such as "template file=f.cpp K=4".

    `device` is "cpu", "cuda:N" or "cuda", which is "cuda:0". Keep the handle: releasing the last
    one frees its code.
    """
    handle = _core.compile(core_spec(spec), str(device))
    return TemplateKernel(handle) if isinstance(handle, _core.TemplateKernel) else Kernel(handle)


def pack(
    codes: Tensor, format: str, *, device: "str | torch.device | None" = None
) -> _core.PackedWeights:
    """Copies codes into the layout that `device` reads fastest, which by default is their own.

    They are a matrix or a stack. Pass the result as `b=(packed, scales)`. A GPU packs E4M3 or FP4
    codes, for specs with `a=bf16`, and this call waits for it.
    """
    return _core.pack(codes, format, None, None if device is None else str(device))
