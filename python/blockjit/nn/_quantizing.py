"""Shows an unquantized checkpoint as the one that `convert` would write from it.

`convert`'s own plan chooses the layers and which of them share a global scale. Each matrix is read
and quantized when it is asked for.
"""

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor
from transformers import PreTrainedModel

from .. import _core, ops
from .._deployment import weights_format
from .._errors import ArgumentError, Error
from .._formats import parse
from .._library import quantize_into
from . import _whole
from ._classes import without_quantization
from ._linear import encode_scale_for, largest_magnitude
from ._places import find_places
from ._sources import find_sources
from ._stored import PlainTensor, QuantizedTensor, Stored, stored_tensors
from ._swap import Swap

_CALLER = "BlockjitConfig"
_LEAST_NORMAL_E4M3 = 8  # As a byte.


class _Matrices:
    """Reads the planned layers' values. It holds one tensor of the checkpoint at a time."""

    def __init__(self, plain: dict[str, PlainTensor], layers: list[_core.PlannedLayer]) -> None:
        self._plain, self._held = plain, ""
        # One buffer serves them all. A new tensor for each would leave holes in the heap.
        self._bytes = torch.empty(0, dtype=torch.uint8, device="cpu")
        self._groups: dict[str, list[tuple[_core.PlannedLayer, int]]] = defaultdict(list)
        self._largest: dict[tuple[str, int], Tensor] = {}
        self._by_source: dict[str, list[_core.PlannedLayer]] = defaultdict(list)
        for layer in layers:
            self._by_source[layer.source].append(layer)
            for matrix, group in enumerate(layer.scale_groups):
                self._groups[group].append((layer, matrix))

    def values(self, layer: _core.PlannedLayer, matrix: int) -> Tensor:
        """[n, k], valid until the next call."""
        source = self._plain[layer.source]
        if self._held != source.name:
            self._bytes.resize_(source.size * source.dtype.itemsize)
            source.checkpoint.read(source.name, self._bytes)
            self._held = source.name
        size = layer.n * layer.k
        start = layer.first_row * layer.k + matrix * size
        values = self._bytes.view(source.dtype)[start : start + size]
        return values.view(layer.k, layer.n).mT if layer.transposed else values.view(-1, layer.k)

    def largest(self, layer: _core.PlannedLayer, matrix: int) -> Tensor:
        """It surveys the whole of a stack at once, which would else be read for each expert."""
        if (layer.name, matrix) not in self._largest:
            for each in self._by_source[layer.source]:
                for index in range(each.experts or 1):
                    values = self.values(each, index)
                    caller = f"{_CALLER}: {each.source}"
                    self._largest[each.name, index] = largest_magnitude(caller, values)
        return self._largest[layer.name, matrix]

    def encode_scale(self, group: str) -> Tensor:
        return encode_scale_for(
            max((self.largest(*each) for each in self._groups[group]), key=float)
        )


@dataclass(frozen=True)
class _ToQuantize(QuantizedTensor):
    planned: _core.PlannedLayer
    matrices: _Matrices

    def read_codes(self, expert: int | None, room: Tensor | None = None) -> dict[str, Tensor]:
        matrix, scale = expert or 0, None
        self.matrices.largest(self.planned, matrix)  # It refuses a NaN or an infinity.
        if parse(self.format).has_global_scale:
            scale = self.matrices.encode_scale(self.planned.scale_groups[matrix])
        values = self.matrices.values(self.planned, matrix).contiguous()
        # Codes that were made apart and then copied to their room would leave holes in the heap.
        format = parse(self.format)
        codes = format.empty_codes(values, values.shape).view(torch.uint8) if room is None else room
        scales = format.empty_scales(values, *values.shape)
        quantize_into((codes, scales), values, self.format, scale, "ceil")
        parts = {"codes": codes, "scales": scales}
        if scale is None:
            return parts
        if scales.min() < _LEAST_NORMAL_E4M3:
            self._check_error(values, codes, scales, scale)
        return parts | {"encode_scale": scale}

    def _check_error(self, values: Tensor, codes: Tensor, scales: Tensor, scale: Tensor) -> None:
        kept = ops.dequantize(codes, scales, self.format, dtype=torch.float32, encode_scale=scale)
        norm = functools.partial(torch.linalg.vector_norm, dtype=torch.float64)
        if (error := norm(kept.sub_(values)) / norm(values)) > _core.error_of_lost_scales:
            raise Error(
                f"{_CALLER}: {self.layer} would have a relative error of {error:.2f}, as it is far "
                "smaller than a layer that shares its global scale. Name it in skip"
            )


def _plain_tensors(files: list[str]) -> dict[str, PlainTensor]:
    if not files or not all(file.endswith(".safetensors") for file in files):
        raise ArgumentError(
            f"{_CALLER}: the weights come from {files[0] if files else 'a state_dict'}, but must "
            "be in safetensors files. Write those with save_pretrained"
        )
    tensors = {}
    for stored in (each for file in files for each in stored_tensors(file)):
        if isinstance(stored, QuantizedTensor):
            raise ArgumentError(
                f"{_CALLER}: {stored.layer} is {stored.format} already. Load this checkpoint with "
                "blockjit.nn.load_model"
            )
        tensors[stored.name] = stored
    return tensors


def plan_swap(
    model: PreTrainedModel, transforms: list[Any], files: list[str], to: str, skip: list[str]
) -> Swap:
    """`transforms` are transformers' renamings and conversions for the model, which is empty."""
    plain, format = _plain_tensors(files), weights_format(to)
    config = without_quantization(model.config).to_json_string()
    headers = [(each.name, each.dtype_name, each.shape) for each in plain.values()]
    layers = _core.plan_quantization(config, headers, format, skip, None).layers
    matrices, planned = _Matrices(plain, layers), {layer.source for layer in layers}
    tensors: list[Stored] = [each for name, each in plain.items() if name not in planned]
    for layer in layers:
        shape = (layer.n, layer.k, layer.experts, layer.transposed)
        checkpoint = plain[layer.source].checkpoint
        tensors.append(
            _ToQuantize(checkpoint, layer.name, layer.weight, format, *shape, layer, matrices)
        )
    quantized = find_sources(model, tensors, transforms)
    swap = Swap(
        find_places(model, quantized, cast(torch.dtype, model.config.dtype)),
        # A weight whose values the model needs is never quantized: transformers loads it as it is.
        find_sources(model, plain.values(), transforms),
    )
    if not swap.places:
        raise Error(
            f"{_CALLER}: no layer of {type(model).__name__} can run on codes, so none would be "
            f"quantized. The checkpoint has {layers[0].source}, but the model lacks it or needs "
            "its values"
        )
    taken_over = {name: quantized[name] for name in swap.weights}
    _whole.check_sources(model, taken_over)
    swap.sources.update(taken_over)
    return swap
