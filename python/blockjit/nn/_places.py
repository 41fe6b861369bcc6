"""Which modules of a transformers model can run on their stored codes, and what replaces them.

Every other quantized tensor is dequantized as it loads.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.core_model_loading import Concatenate, MergeModulelist, Transpose

from .._errors import Error
from .._formats import parse
from ._experts import Expert, Experts, Llama4Experts, Llama4Gate
from ._reads import read_by_other_modules
from ._sources import Source
from ._stored import QuantizedTensor, Stored


@dataclass(frozen=True)
class Piece:
    """A stored matrix or stack that gives all of a weight, or some of its rows for one expert."""

    stored: Stored
    expert: int | None = None
    is_transposed: bool = False
    """Whether the stored tensor's last two dimensions are [inputs, outputs]."""

    @property
    def matrix_shape(self) -> tuple[int, ...]:
        """[outputs, inputs]"""
        return self.stored.shape[-2:][:: -1 if self.is_transposed else 1]

    @property
    def is_fp4(self) -> bool:
        return isinstance(self.stored, QuantizedTensor) and parse(self.stored.format).per_byte == 2

    @property
    def codes_are_transposed(self) -> bool:
        stored = self.stored
        return isinstance(stored, QuantizedTensor) and stored.is_transposed != self.is_transposed


# From a piece and the bias of each of its matrices, a layer for each.
MakeLayers = Callable[[Piece, list[Tensor | None]], list[torch.nn.Module]]


def _is_llama4(module: torch.nn.Module) -> bool:
    return type(module).__name__ == "Llama4TextExperts"


def _weights_of(module: torch.nn.Module) -> dict[str, str]:
    """For a module that we can stand in for: the names of its weights, and of their biases."""
    weights = {}
    if isinstance(module, torch.nn.Linear) and type(module).forward is torch.nn.Linear.forward:
        weights = {"weight": "bias"}
    elif _is_llama4(module) or not getattr(module, "has_post_expert_norm", True):
        first = "gate_up_proj" if getattr(module, "has_gate", True) else "up_proj"
        weights = {name: f"{name}_bias" for name in (first, "down_proj")}
    held = {name for name, _ in module.named_parameters()}
    return weights if held - set(weights.values()) == set(weights) else {}


@dataclass(frozen=True)
class Place:
    """The pieces of each of one module's weights, with gate before up."""

    pieces: dict[str, list[Piece]]

    def build(
        self, module: torch.nn.Module, bias: Callable[[str], Tensor | None], make: MakeLayers
    ) -> torch.nn.Module:
        """`bias` gives the module's bias of that name, or None if it has none."""
        if "weight" in self.pieces:
            return make(self.pieces["weight"][0], [bias("bias")])[0]
        gate_up, down = (
            self._layers_by_expert(name, bias(f"{name}_bias"), make) for name in self.pieces
        )
        if _is_llama4(module):
            gate, kind = Llama4Gate(module.get_submodule("act_fn")), Llama4Experts
            return kind(Expert(gate_up[e], gate, down[e][0]) for e in range(len(down)))
        apply_gate = getattr(module, "_apply_gate" if module.has_gate else "act_fn")
        return Experts(Expert(gate_up[e], apply_gate, down[e][0]) for e in range(len(down)))

    def _layers_by_expert(
        self, weight: str, bias: Tensor | None, make: MakeLayers
    ) -> dict[int, list[torch.nn.Module]]:
        layers: dict[int, list[torch.nn.Module]] = {}
        first_row: dict[int | None, int] = {}
        for piece in self.pieces[weight]:
            experts = range(piece.stored.shape[0]) if piece.expert is None else [piece.expert]
            start = first_row.get(piece.expert, 0)
            first_row[piece.expert] = end = start + piece.matrix_shape[0]
            biases = [None if bias is None else bias[e, start:end].clone() for e in experts]
            for expert, layer in zip(experts, make(piece, biases), strict=True):
                layers.setdefault(expert, []).append(layer)
        return layers


def _operations(source: Source) -> list[object]:
    return list(source.converter.operations) if source.converter else []


def _pieces(sources: list[Source], is_transposed: bool, shapes_differ: bool) -> list[Piece] | None:
    """None if transformers rearranges them in a way that codes cannot follow.

    `is_transposed` is the module's order. `shapes_differ` says that the file has its stacks in
    the other one.
    """
    match _operations(sources[0]):
        case []:
            return [Piece(sources[0].stored, is_transposed=is_transposed)]
        case [Transpose(dim0=1, dim1=2, check_dims=may_be_either)]:
            swaps = shapes_differ or not may_be_either
            return [Piece(sources[0].stored, is_transposed=is_transposed != swaps)]
        case [MergeModulelist(dim=0)] | [MergeModulelist(dim=0), Concatenate(dim=1)]:
            if is_transposed or any(each.expert is None for each in sources):
                return None
            return [
                Piece(each.stored, each.expert) for each in sorted(sources, key=lambda s: s.part)
            ]
    return None


def _check_shapes(name: str, shape: torch.Size, is_transposed: bool, pieces: list[Piece]) -> None:
    n, k = shape[-2:][:: -1 if is_transposed else 1]
    rows: dict[int | None, int] = {}
    for piece in pieces:
        rows[piece.expert] = rows.get(piece.expert, 0) + piece.matrix_shape[0]
    for piece in pieces:
        stack = shape[:-2] if piece.expert is None else ()
        if (piece.stored.shape[:-2], rows[piece.expert], piece.matrix_shape[1:]) != (
            stack,
            n,
            (k,),
        ):
            raise Error(
                f"load_model: {piece.stored.name} is {list(piece.stored.shape)}, but by "
                f"config.json, {name} is {list(shape)}",
                "bad_file",
            )


def _place_for(
    name: str, module: torch.nn.Module, sources: dict[str, list[Source]]
) -> Place | None:
    own = {weight: sources.get(f"{name}.{weight}", []) for weight in _weights_of(module)}
    stored = [source.stored for each in own.values() for source in each]
    if not all(own.values()) or not any(isinstance(each, QuantizedTensor) for each in stored):
        return None
    shapes = {weight: module.get_parameter(weight).shape for weight in own}
    is_transposed = _is_llama4(module) or getattr(module, "is_transposed", False)
    # A square stack fits either order, so the module's other stack decides for both.
    shapes_differ = any(own[weight][0].stored.shape != shapes[weight] for weight in own)
    place = Place({})
    for weight in own:
        pieces = _pieces(own[weight], is_transposed, shapes_differ)
        if pieces is None or any(len(piece.stored.shape) < 2 for piece in pieces):
            return None
        _check_shapes(f"{name}.{weight}", shapes[weight], is_transposed, pieces)
        if any(piece.is_fp4 and piece.codes_are_transposed for piece in pieces):
            return None  # FP4's blocks must run along the inputs.
        place.pieces[weight] = pieces
    return place


def kept_in_f32(model: PreTrainedModel, name: str) -> bool:
    """Whether the model's class says so of this tensor, at any dtype."""
    globs = [*(model._keep_in_fp32_modules or ()), *(model._keep_in_fp32_modules_strict or ())]
    return any(re.search(glob.replace("*", ".*"), name) for glob in globs)


def find_places(
    model: PreTrainedModel, sources: dict[str, list[Source]], dtype: torch.dtype
) -> dict[str, Place]:
    """By the modules' names."""
    places = {
        name: place
        for name, module in model.named_modules()
        if (place := _place_for(name, module, sources))
    }
    weights = [f"{name}.{weight}" for name, place in places.items() for weight in place.pieces]
    tied = model.all_tied_weights_keys
    needs_values = {*tied, *tied.values(), *read_by_other_modules(model, weights)}
    needs_values |= {
        name
        for name in weights
        if kept_in_f32(model, name) or model.get_parameter(name).dtype != dtype
    }
    return {
        name: place
        for name, place in places.items()
        # A tied bias must stay a parameter of its module, too.
        if needs_values.isdisjoint(f"{name}.{own}" for own in [*place.pieces, "bias"])
    }
