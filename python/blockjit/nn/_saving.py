"""Makes the tensors and the config entry that `convert` would write for a model that is loaded.

transformers names the tensors, as it would for the unquantized model. `convert`'s own plan then
chooses the family, and the model's codes go into it unchanged.
"""

import json
import warnings
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.core_model_loading import revert_weight_conversion
from transformers.modeling_utils import remove_tied_weights_from_state_dict

from .. import _core
from .._errors import Error
from .._formats import parse
from ._classes import empty_model
from ._experts import Experts
from ._held import Rows, held_rows, rows_between
from ._linear import Linear
from ._places import Piece, first_rows, place_for, weights_of
from ._sources import find_sources
from ._stored import DTYPES, PlainTensor

_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_WRITTEN_FORMATS = {
    # f32 holds the narrower scales exactly.
    **{f"e4m3:128x128{scales}": "e4m3:128x128" for scales in ("", ":bf16", ":f16")},
    "nvfp4": "nvfp4",
    "mxfp4": "mxfp4",
}


def _refuse(cause: str) -> NoReturn:
    raise Error(f"save_pretrained: {cause}. Keep the checkpoint that the model was loaded from")


def _format_of(model: PreTrainedModel) -> str:
    first_of_each: dict[str, str] = {}
    for name, layer in model.named_modules():
        if not isinstance(layer, Linear | Experts):
            continue
        own = layer._stored_format if isinstance(layer, Experts) else layer.format
        if own not in _WRITTEN_FORMATS:
            _refuse(f"{name} is {own}, but only e4m3:128x128, nvfp4 and mxfp4 are written")
        if any(key.startswith("input_") for key, _ in layer.named_buffers()):
            _refuse(f"{name} quantizes its input by a stored scale, which would be lost")
        first_of_each.setdefault(_WRITTEN_FORMATS[own], name)
    if len(first_of_each) != 1:
        layers = " and ".join(f"{name} is {own}" for own, name in first_of_each.items())
        _refuse(f"{layers or 'no layer is quantized'}, but exactly one format is written")
    return next(iter(first_of_each))


@dataclass(frozen=True)
class _Held:
    """The rows of the model that one tensor of the unquantized checkpoint would have."""

    piece: Piece
    first_row: int
    experts: list[list[Rows]]

    def rows(self, matrix: int, start: int = 0, count: int | None = None) -> Rows:
        """Of one of the tensor's own matrices."""
        start, count = start + self.first_row, count or self.piece.matrix_shape[0]
        parts = self.experts[matrix if self.piece.expert is None else self.piece.expert]
        return rows_between(parts, start, start + count)

    @property
    def is_quantized(self) -> bool:
        if self.piece.expert is not None:
            return self.rows(0, count=1).scales is not None
        kinds = {part.scales is not None for parts in self.experts for part in parts}
        if len(kinds) > 1:
            _refuse(f"only some of the experts in {self.piece.stored.name} are quantized")
        return kinds.pop()

    def unquantized(self) -> Tensor:
        shape = self.piece.stored.shape
        stack = torch.stack([self.rows(e).values for e in range(shape[0] if shape[2:] else 1)])
        return (stack.mT if self.piece.is_transposed else stack).reshape(shape)


def _matrix_tensors(
    layer: _core.PlannedLayer, format: str, held: _Held, matrix: int
) -> list[Tensor]:
    """The codes, the scales and any global scale of one matrix, as the file has them."""
    height, is_crosswise = held.piece.matrix_shape[0], layer.transposed != held.piece.is_transposed
    if layer.weight == layer.source:
        rows = held.rows(matrix)
    else:
        rows = held.rows(*divmod(layer.first_row, height), layer.n)
    assert rows.scales is not None
    block = parse(format).block_rows
    scales = rows.scales[::block]
    if not torch.equal(scales.repeat_interleave(block, 0)[: len(rows.scales)], rows.scales):
        _refuse(f"the model's blocks of scales do not start where those of {layer.weight} would")
    if is_crosswise and block == 1:
        _refuse(f"the blocks of {layer.weight} would be taken to lie along its other side")
    tensors = [rows.values, scales.float() if scales.is_floating_point() else scales]
    if is_crosswise != layer.writes_transposed:
        tensors = [each.mT for each in tensors]
    if rows.alpha is None:
        return tensors
    alpha = rows.alpha[0]
    if (rows.alpha != alpha).any():
        _refuse(f"gate and up have two global scales, but {layer.weight} has room for one")
    # An alpha of 0 is that of weights that are all zero.
    return [*tensors, torch.where(alpha == 0, 1, 1 / alpha) if layer.writes_encode_scale else alpha]


def _layer_tensors(layer: _core.PlannedLayer, format: str, held: _Held) -> dict[str, Tensor]:
    matrices = [_matrix_tensors(layer, format, held, each) for each in range(layer.experts or 1)]
    dtypes = DTYPES | {"F8_E4M3": torch.float8_e4m3fn}
    return {
        planned.name: torch.stack(parts).view(dtypes[planned.dtype]).reshape(planned.shape)
        for planned, parts in zip(layer.tensors, zip(*matrices, strict=True), strict=True)
    }


def _replaced_modules(model: PreTrainedModel, empty: PreTrainedModel) -> list[str]:
    """The names of the empty model's modules that our layers stand in for."""
    originals, names = dict(empty.named_modules()), set()
    for name, layer in model.named_modules():
        if not isinstance(layer, Linear | Experts):
            continue
        owner = name
        while owner not in originals:  # Experts that run one at a time are a list of layers.
            owner = owner.rpartition(".")[0]
        is_listed = isinstance(model.get_submodule(owner), torch.nn.ModuleList)
        if not weights_of(originals[owner]) or (owner != name and not is_listed):
            _refuse(f"{name} is quantized, but a new {type(model).__name__} has no such layer")
        names.add(owner)
    return sorted(names)


def _unquantized_state(
    model: PreTrainedModel, empty: PreTrainedModel, held: dict[str, list[list[Rows]]]
) -> dict[str, Tensor]:
    """By the names in a checkpoint. Each weight that our layers hold is there, but is empty."""
    state: dict[str, Tensor] = {}
    owners = {name.rpartition(".")[0] for name in held}
    own = {**dict(model.named_parameters(remove_duplicate=False)), **_persistent_buffers(model)}
    ignored = model._keys_to_ignore_on_save or ()
    for name, tensor in own.items():
        modules = {name[:at] for at, letter in enumerate(name) if letter == "."}
        if owners.isdisjoint(modules) and name not in ignored:
            state[name] = tensor.detach()
    state = remove_tied_weights_from_state_dict(state, model)
    for name, experts in held.items():
        owner, _, weight = name.rpartition(".")
        state[name] = empty.get_parameter(name).detach()
        if experts[0][0].bias is not None:
            bias = f"{owner}.{weights_of(empty.get_submodule(owner))[weight]}"
            values = torch.cat([cast(Tensor, part.bias) for parts in experts for part in parts])
            state[bias] = values.view(empty.get_parameter(bias).shape)
    return cast(dict[str, Tensor], revert_weight_conversion(empty, state))


def _persistent_buffers(model: PreTrainedModel) -> dict[str, Tensor]:
    """`state_dict` has these too, but would unpack every layer's codes."""
    passing = {name for name, _ in model.named_non_persistent_buffers(remove_duplicate=False)}
    buffers = model.named_buffers(remove_duplicate=False)
    return {name: tensor for name, tensor in buffers if name not in passing}


def checkpoint_of(model: PreTrainedModel) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors by their names in the file, and the config's `quantization_config`."""
    format = _format_of(model)
    empty = empty_model(type(model), model.config, model.dtype)
    modules = _replaced_modules(model, empty)
    rows = {
        f"{name}.{weight}": held_rows(model.get_submodule(name), weight)
        for name in modules
        for weight in weights_of(empty.get_submodule(name))
    }
    state = _unquantized_state(model, empty, rows)
    headers = [(name, _DTYPE_NAMES[each.dtype], tuple(each.shape)) for name, each in state.items()]
    # They are in no file yet, and only their names and shapes are needed.
    unwritten = [PlainTensor(cast(Any, None), name, shape, dtype) for name, dtype, shape in headers]
    sources = find_sources(empty, unwritten)

    held: dict[str, _Held] = {}
    for name in modules:
        if (place := place_for(name, empty.get_submodule(name), sources)) is None:
            _refuse(f"transformers rearranges {name} as it saves it, which codes cannot follow")
        for weight, pieces in place.pieces.items():
            for piece, first_row in zip(pieces, first_rows(pieces), strict=True):
                held[piece.stored.name] = _Held(piece, first_row, rows[f"{name}.{weight}"])
    del rows
    quantized = {name for name, each in held.items() if each.is_quantized}
    plan = _core.plan_quantization(empty.config.to_json_string(), headers, format, [], quantized)
    layers, left_alone = plan.layers, plan.left_alone
    for name in sorted(quantized - {layer.source for layer in layers}):
        reason = left_alone.get(name, "no layer")
        _refuse(f"{name} is quantized, but convert leaves such a weight alone ({reason})")
    for note in plan.warnings:
        warnings.warn(note, stacklevel=4)

    tensors = {name: each for name, each in state.items() if name not in held}
    tensors |= {name: held.pop(name).unquantized() for name in held.keys() - quantized}
    last_of = {layer.source: layer for layer in layers}
    for layer in layers:
        tensors |= _layer_tensors(layer, format, held[layer.source])
        if last_of[layer.source] is layer:
            del held[layer.source]  # This frees its unpacked codes.
    return tensors, json.loads(plan.config_entry)
