"""Which modules of a transformers model can run on their stored codes.

Every other quantized tensor is dequantized as it loads.
"""

import re
from dataclasses import dataclass
from typing import TypeGuard

import torch
from transformers import PreTrainedModel
from transformers.core_model_loading import Concatenate, MergeModulelist, Transpose
from transformers.pytorch_utils import Conv1D

from .._errors import Error
from .._formats import parse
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
    def codes_shape(self) -> tuple[int, int]:
        """Of one matrix, in bytes."""
        n, k = self.matrix_shape
        return n, k // 2 if self.is_fp4 else k

    @property
    def is_fp4(self) -> bool:
        return isinstance(self.stored, QuantizedTensor) and parse(self.stored.format).per_byte == 2

    @property
    def format(self) -> str | None:
        """That of its codes as [outputs, inputs], or None if it is not quantized."""
        stored = self.stored
        if not isinstance(stored, QuantizedTensor):
            return None
        if self.codes_are_transposed:
            return parse(stored.format).transposed(stored.n, stored.k)
        return stored.format

    @property
    def codes_are_transposed(self) -> bool:
        stored = self.stored
        return isinstance(stored, QuantizedTensor) and stored.is_transposed != self.is_transposed


def first_rows(pieces: list[Piece]) -> list[int]:
    """Where each of a weight's pieces starts, among the rows of its expert."""
    starts: list[int] = []
    filled: dict[int | None, int] = {}
    for piece in pieces:
        starts.append(filled.get(piece.expert, 0))
        filled[piece.expert] = starts[-1] + piece.matrix_shape[0]
    return starts


def is_llama4(module: torch.nn.Module) -> bool:
    return type(module).__name__ == "Llama4TextExperts"


def is_llama4_list(module: torch.nn.Module) -> TypeGuard[torch.nn.ModuleList]:
    return type(module).__name__ == "SequentialLlama4TextExperts"


def _is_linear(module: torch.nn.Module) -> bool:
    """Whether all that it does is to multiply by its weight and add its bias."""
    kind = type(module)
    if kind is Conv1D or kind.__name__ == "FalconLinear":
        return True
    return isinstance(module, torch.nn.Linear) and kind.forward is torch.nn.Linear.forward


def _is_transposed(module: torch.nn.Module) -> bool:
    """Whether its matrices are [inputs, outputs]."""
    return type(module) is Conv1D or is_llama4(module) or getattr(module, "is_transposed", False)


def weights_of(module: torch.nn.Module) -> dict[str, str]:
    """For a module that we can stand in for: the names of its weights, and of their biases."""
    weights = {}
    if _is_linear(module):
        weights = {"weight": "bias"}
    elif is_llama4(module) or not getattr(module, "has_post_expert_norm", True):
        first = "gate_up_proj" if getattr(module, "has_gate", True) else "up_proj"
        weights = {name: f"{name}_bias" for name in (first, "down_proj")}
    held = {name for name, _ in module.named_parameters()}
    return weights if held - set(weights.values()) == set(weights) else {}


@dataclass(frozen=True)
class Place:
    """The pieces of each of one module's weights, with gate before up."""

    pieces: dict[str, list[Piece]]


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
                f"{piece.stored.name} is {list(piece.stored.shape)}, but by "
                f"config.json, {name} is {list(shape)}",
                "bad_file",
            )


def place_for(name: str, module: torch.nn.Module, sources: dict[str, list[Source]]) -> Place | None:
    """None unless we can stand in for the module, and the stored tensors can give its codes."""
    own = {weight: sources.get(f"{name}.{weight}", []) for weight in weights_of(module)}
    if not own or not all(own.values()):
        return None
    shapes = {weight: module.get_parameter(weight).shape for weight in own}
    is_transposed = _is_transposed(module)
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
    owners = {
        target.rpartition(".")[0]
        for target, own in sources.items()
        if any(isinstance(source.stored, QuantizedTensor) for source in own)
    }
    places = {
        name: place
        for name, module in model.named_modules()
        if name in owners and (place := place_for(name, module, sources))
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


def join_llama4_layers(model: PreTrainedModel, places: dict[str, Place]) -> dict[str, Place]:
    """Where Llama 4 has a module for each expert, their layers' places become one."""
    joined = dict(places)
    stacks = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}
    for name, module in model.named_modules():
        if not is_llama4_list(module):
            continue
        members = {
            stack: [(e, f"{name}.{e}.{own}") for own in owns for e in range(len(module))]
            for stack, owns in stacks.items()
        }
        if all(layer in places for each in members.values() for _, layer in each):
            joined[name] = Place(
                {
                    stack: [
                        Piece(joined.pop(layer).pieces["weight"][0].stored, e) for e, layer in each
                    ]
                    for stack, each in members.items()
                }
            )
    return joined
