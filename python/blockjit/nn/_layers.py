"""Makes layers from the stored pieces of weights."""

import math
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from .._errors import ArgumentError
from .._formats import InputQuantization
from ._experts import Experts
from ._linear import Linear
from ._places import Piece
from ._stored import PlainTensor, QuantizedTensor

_Module = TypeVar("_Module", bound=torch.nn.Module)


def check_device(device: torch.device, quantize_input: InputQuantization) -> None:
    if quantize_input == "int8" and device.type != "cpu":
        raise ArgumentError(f"device is {device}, but int8 inputs run only on the CPU")


@dataclass(frozen=True)
class LayerMaker:
    dtype: torch.dtype
    device: torch.device
    quantize_input: InputQuantization
    pack: bool
    scratch: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.uint8, device="cpu"))
    """Holds each layer's codes until they are packed. A new tensor for each would leave holes in
    the heap, of up to a quarter of the model's size."""

    def __post_init__(self) -> None:
        check_device(self.device, self.quantize_input)

    @property
    def packs(self) -> bool:
        """A GPU's packed weights serve only bf16 inputs."""
        return self.pack and (self.device.type == "cpu" or self.dtype == torch.bfloat16)

    def rooms(self, shapes: list[tuple[int, ...]]) -> list[Tensor]:
        """Memory for codes. If the CPU packs them, it is valid only until the next call."""
        if not self.packs or self.device.type != "cpu":
            return [torch.empty(shape, dtype=torch.uint8, device="cpu") for shape in shapes]
        sizes = [math.prod(shape) for shape in shapes]
        parts = self.scratch.resize_(sum(sizes)).split_with_sizes(sizes)
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def read(
        self, piece: Piece, biases: list[Tensor | None], rooms: list[Tensor | None]
    ) -> list[torch.nn.Module]:
        """A layer for each of the piece's matrices, still to be `finish`ed. Each has its codes in
        its room, if it has one."""
        stored = piece.stored
        if isinstance(stored, PlainTensor):
            stack = stored.read().view(-1, *stored.shape[-2:])
            matrices = stack.mT if piece.is_transposed else stack
            return [self._plain(*pair) for pair in zip(matrices, biases, strict=True)]
        return [
            self._quantized(stored, expert if stored.experts else None, piece, bias, room)
            for expert, (bias, room) in enumerate(zip(biases, rooms, strict=True))
        ]

    def finish(self, layer: _Module) -> _Module:
        layer.to(self.device)
        if self.packs and isinstance(layer, Linear | Experts):
            layer.pack()
        return layer

    def _plain(self, weight: Tensor, bias: Tensor | None) -> torch.nn.Module:
        """For an expert that was left alone, among quantized ones."""
        layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
        layer.weight = torch.nn.Parameter(weight.contiguous())
        if bias is not None:
            layer.bias = torch.nn.Parameter(bias)
        return layer.to(self.dtype)

    def _quantized(
        self,
        stored: QuantizedTensor,
        expert: int | None,
        piece: Piece,
        bias: Tensor | None,
        room: Tensor | None,
    ) -> torch.nn.Module:
        parts = stored.read_codes(expert, None if piece.codes_are_transposed else room)
        if piece.codes_are_transposed:
            codes = parts["codes"].mT
            parts["codes"] = codes.contiguous() if room is None else room.copy_(codes)
            parts["scales"] = parts["scales"].mT.contiguous()
        format = piece.format or stored.format
        try:
            return Linear(format=format, bias=bias, quantize_input=self.quantize_input, **parts)
        except ArgumentError as error:
            raise ArgumentError(f"{stored.layer}: {error}") from None
