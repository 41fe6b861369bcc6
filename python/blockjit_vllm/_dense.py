"""Builds one rank's dense layer from the parts of its weight."""

import functools
import itertools
from collections.abc import Callable, Iterable

import torch
from blockjit._formats import InputQuantization
from torch import Tensor
from torch.nn import functional

from ._matrix import Matrix, Piece, common_format
from ._origins import Part

Dense = Callable[[Tensor, Tensor | None], Tensor]
"""From the input and the bias, the output."""


def read_pieces(
    parts: Iterable[Part | Tensor], quantize_input: InputQuantization
) -> list[Piece | Tensor]:
    return [Piece.read(each, quantize_input) if isinstance(each, Part) else each for each in parts]


def _unquantized(weight: Tensor, input: Tensor, bias: Tensor | None) -> Tensor:
    return functional.linear(input, weight, bias)


def _side_by_side(
    layers: list[Dense], widths: list[int], input: Tensor, bias: Tensor | None
) -> Tensor:
    biases = [None] * len(layers) if bias is None else bias.split_with_sizes(widths)
    return torch.cat([layer(input, own) for layer, own in zip(layers, biases, strict=True)], -1)


def build_dense(
    pieces: list[Piece | Tensor], device: torch.device, dtype: torch.dtype | None = None
) -> Dense:
    """It is one GEMM, unless the pieces differ in their formats or in their input scales.

    `dtype` is that of the model's activations, which decides whether a GPU packs the codes.
    """
    layers: list[Dense] = []
    widths = []
    for _, run in itertools.groupby(pieces, lambda each: isinstance(each, Piece) and each.kind):
        alike = list(run)
        if quantized := [each for each in alike if isinstance(each, Piece)]:
            matrix = Matrix.join(quantized, common_format([quantized]))
            layers.append(matrix.ready_on(device, dtype))
            widths.append(len(matrix.codes))
        else:
            weight = torch.cat([each for each in alike if isinstance(each, Tensor)])
            layers.append(functools.partial(_unquantized, weight.to(device)))
            widths.append(len(weight))
    return layers[0] if len(layers) == 1 else functools.partial(_side_by_side, layers, widths)
