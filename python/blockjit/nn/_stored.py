"""A checkpoint as the tensors that it would hold unquantized. Each is read when it is asked for."""

import math
from dataclasses import dataclass
from os import PathLike

import torch
from torch import Tensor

from .. import _core
from .._errors import Error
from .._formats import SCALE_DTYPES, parse
from ._values import write_values

DTYPES: dict[str, torch.dtype] = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "C64": torch.complex64,
    "BOOL": torch.bool,
    **{f"I{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True)
class PlainTensor:
    checkpoint: _core.Checkpoint
    name: str
    shape: tuple[int, ...]
    dtype_name: str

    @property
    def is_float(self) -> bool:
        return self.dtype_name in ("F64", "F32", "F16", "BF16")

    @property
    def dtype(self) -> torch.dtype:
        if self.dtype_name not in DTYPES:
            raise Error(f"load_model: {self.name} is {self.dtype_name}, but is no quantized layer")
        return DTYPES[self.dtype_name]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self) -> Tensor:
        values = torch.empty(self.size, dtype=self.dtype, device="cpu")
        self.checkpoint.read(self.name, values.view(torch.uint8))
        return values.view(self.shape)


@dataclass(frozen=True)
class QuantizedTensor:
    """A matrix, or a stack of `experts` of them. `name` and `shape` are as if unquantized."""

    checkpoint: _core.Checkpoint
    layer: str
    name: str
    format: str
    n: int
    k: int
    experts: int | None
    is_transposed: bool
    """Whether the unquantized matrices are [k, n]. The codes are always [n, k]."""

    is_float = True

    @property
    def shape(self) -> tuple[int, ...]:
        matrix = (self.k, self.n) if self.is_transposed else (self.n, self.k)
        return matrix if self.experts is None else (self.experts, *matrix)

    def read_codes(self, expert: int | None, room: Tensor | None = None) -> dict[str, Tensor]:
        """One matrix's codes and all its scales, by the names that `Linear` takes.

        The codes go into `room` if it is given: a dense uint8 tensor of their shape.
        """

        def allocate(key: str, dtype: str, shape: list[int]) -> Tensor:
            if key != "codes":
                return torch.empty(shape, dtype=SCALE_DTYPES[dtype], device="cpu")
            in_bytes = (shape[0], shape[1] // parse(self.format).per_byte)
            return torch.empty(in_bytes, dtype=torch.uint8, device="cpu") if room is None else room

        return self.checkpoint.read_layer(self.layer, expert, allocate)

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        values = torch.empty(self.shape, dtype=dtype, device="cpu")
        for expert, matrix in enumerate(values.view(-1, *self.shape[-2:])):
            parts = self.read_codes(None if self.experts is None else expert)
            write_values(parts, parse(self.format), matrix.mT if self.is_transposed else matrix)
        return values


Stored = PlainTensor | QuantizedTensor


def stored_tensors(path: str | PathLike[str]) -> list[Stored]:
    """Codes and scales appear only as the `QuantizedTensor` that they make up."""
    checkpoint = _core.Checkpoint(path)
    layers = checkpoint.quantized_layers().items()
    plain = checkpoint.plain_tensors().items()
    return [
        *(QuantizedTensor(checkpoint, name, *fields) for name, fields in layers),
        *(PlainTensor(checkpoint, name, tuple(shape), dtype) for name, (dtype, shape) in plain),
    ]
