"""Makes layers from the stored pieces of weights."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from .._errors import ArgumentError
from .._formats import parse
from ._linear import Linear
from ._places import Piece
from ._stored import PlainTensor, QuantizedTensor


@dataclass(frozen=True)
class LayerMaker:
    dtype: torch.dtype
    device: torch.device
    quantize_input: bool
    pack: bool
    scratch: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.uint8, device="cpu"))
    """Holds each layer's codes until they are packed. A new tensor for each would leave holes in
    the heap, of up to a quarter of the model's size."""

    def __call__(self, piece: Piece, biases: list[Tensor | None]) -> list[torch.nn.Module]:
        """A layer for each of the piece's matrices."""
        stored = piece.stored
        if isinstance(stored, PlainTensor):
            stack = stored.read().view(-1, *stored.shape[-2:])
            matrices = stack.mT if piece.is_transposed else stack
            return [self._plain(*pair) for pair in zip(matrices, biases, strict=True)]
        return [
            self._quantized(stored, expert if stored.experts else None, piece, bias)
            for expert, bias in enumerate(biases)
        ]

    def _plain(self, weight: Tensor, bias: Tensor | None) -> torch.nn.Module:
        """For an expert that was left alone, among quantized ones."""
        layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
        layer.weight = torch.nn.Parameter(weight.contiguous())
        if bias is not None:
            layer.bias = torch.nn.Parameter(bias)
        return layer.to(self.device, self.dtype)

    def _quantized(
        self, stored: QuantizedTensor, expert: int | None, piece: Piece, bias: Tensor | None
    ) -> torch.nn.Module:
        packs = self.pack and self.device.type == "cpu"
        parts, format = stored.read_codes(expert, self.scratch if packs else None), stored.format
        if piece.codes_are_transposed:
            format = parse(format).transposed(stored.n, stored.k)
            parts |= {name: parts[name].mT.contiguous() for name in ("codes", "scales")}
        try:
            layer = Linear(format=format, bias=bias, quantize_input=self.quantize_input, **parts)
        except ArgumentError as error:
            raise ArgumentError(f"load_model: {stored.layer}: {error}") from None
        layer.to(self.device)
        return layer.pack() if packs else layer
