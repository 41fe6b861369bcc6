"""Builds the module that takes a place in a transformers model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from .._formats import parse
from ._expert_lists import Expert, ExpertList, Llama4ExpertList, Llama4Gate
from ._experts import Experts, Llama4Experts
from ._gates import find_gate
from ._layers import LayerMaker
from ._places import Piece, Place, first_rows, is_llama4, is_llama4_list
from ._stacking import stack_all_but_codes

# The module's bias of that name, or None if it has none.
BiasOf = Callable[[str], Tensor | None]


@dataclass(frozen=True)
class _Stack:
    """One weight of every expert, as layers that are not yet finished."""

    layers: list[list[torch.nn.Module]]
    """For each expert: gate and up, or one layer."""
    codes: Tensor | None
    """All of their codes, if they share a format."""

    @property
    def tensors(self) -> list[list[dict[str, Tensor]]]:
        return [[dict(layer.named_buffers()) for layer in own] for own in self.layers]


def _experts_of(piece: Piece) -> range:
    first = piece.expert
    return range(piece.stored.shape[0]) if first is None else range(first, first + 1)


def _stack_shape(pieces: list[Piece]) -> tuple[int, ...]:
    rows = sum(piece.codes_shape[0] for piece in pieces if 0 in _experts_of(piece))
    return max(_experts_of(piece).stop for piece in pieces), rows, pieces[0].codes_shape[1]


def _read_stack(
    pieces: list[Piece], bias: Tensor | None, codes: Tensor | None, make: LayerMaker
) -> _Stack:
    layers: dict[int, list[torch.nn.Module]] = {}
    for piece, start in zip(pieces, first_rows(pieces), strict=True):
        experts, end = _experts_of(piece), start + piece.matrix_shape[0]
        biases = [None if bias is None else bias[e, start:end].clone() for e in experts]
        rooms = [None if codes is None else codes[e, start:end] for e in experts]
        for expert, layer in zip(experts, make.read(piece, biases, rooms), strict=True):
            layers.setdefault(expert, []).append(layer)
    return _Stack([layers[expert] for expert in range(len(layers))], codes)


def _gate_of(module: Any) -> Callable[[Tensor], Tensor]:  # noqa: ANN401
    if is_llama4(module) or is_llama4_list(module):
        return Llama4Gate(module.act_fn if is_llama4(module) else module[0].activation_fn)
    return cast(
        Callable[[Tensor], Tensor], module._apply_gate if module.has_gate else module.act_fn
    )


def _suit_one_kernel(gate_up: _Stack, down: _Stack) -> bool:
    """The kernel has one type of bias, quantizes a token once, and takes no static FP8 scale."""
    firsts = [each for own in gate_up.tensors for each in own]
    layers = firsts + [own[0] for own in down.tensors]
    return (
        len({each["bias"].dtype if "bias" in each else None for each in layers}) == 1
        and len({float(each.get("input_encode_scale", 1)) for each in firsts}) == 1
        and len({len(each["weight"]) for each in firsts}) == 1
        and not any("input_decode_scale" in each for each in layers)
    )


def _as_one_kernel(
    module: torch.nn.Module, gate_up: _Stack, down: _Stack, make: LayerMaker
) -> Experts | None:
    if gate_up.codes is None or down.codes is None or not _suit_one_kernel(gate_up, down):
        return None
    if not getattr(module, "has_gate", True):
        return None
    limits = [getattr(module, name, None) for name in ("limit", "swiglu_limit")]
    found = find_gate(_gate_of(module), gate_up.codes.shape[1], limits)
    halves: list[Any] = gate_up.layers[0]
    if found is None or (found[0] == "gpt_oss" and len(halves) > 1):
        return None
    stored = halves[0].format
    format = parse(stored).joined(halves[0].out_features) if len(halves) > 1 else stored
    tensors: dict[str, Any] = stack_all_but_codes(gate_up.tensors, down.tensors, stored, format)
    kind = Llama4Experts if is_llama4(module) or is_llama4_list(module) else Experts
    experts = kind(
        (gate_up.codes, tensors.pop("gate_up_scales")),
        (down.codes, tensors.pop("down_scales")),
        format,
        gate=found[0],
        limit=found[1],
        quantize_input=make.quantize_input,
        **tensors,
    )
    experts._stored_format = stored
    return make.finish(experts)


def _as_list(
    module: torch.nn.Module, gate_up: _Stack, down: _Stack, make: LayerMaker
) -> torch.nn.Module:
    pairs = [
        ([make.finish(layer) for layer in first], make.finish(second[0]))
        for first, second in zip(gate_up.layers, down.layers, strict=True)
    ]
    if is_llama4_list(module):
        for own, (first, second) in zip(module, pairs, strict=True):
            (own.gate_proj, own.up_proj), own.down_proj = first, second
        return module
    kind, gate = Llama4ExpertList if is_llama4(module) else ExpertList, _gate_of(module)
    return kind(Expert(first, gate, second) for first, second in pairs)


def build(place: Place, module: torch.nn.Module, bias: BiasOf, make: LayerMaker) -> torch.nn.Module:
    if "weight" in place.pieces:
        (piece,) = place.pieces["weight"]
        (layer,) = make.read(piece, [bias("bias")], [*make.rooms([piece.codes_shape])])
        return make.finish(layer)
    formats = {piece.format for pieces in place.pieces.values() for piece in pieces}
    shapes = [_stack_shape(pieces) for pieces in place.pieces.values()]
    rooms = make.rooms(shapes) if len(formats) == 1 else [None, None]
    gate_up, down = (
        _read_stack(pieces, bias(f"{name}_bias"), room, make)
        for (name, pieces), room in zip(place.pieces.items(), rooms, strict=True)
    )
    return _as_one_kernel(module, gate_up, down, make) or _as_list(module, gate_up, down, make)
