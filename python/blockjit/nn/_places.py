"""Where each quantized layer of a checkpoint belongs in a transformers model."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import torch
from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from .. import _core
from .._errors import Error
from ._experts import Expert, Experts
from ._linear import Linear


@dataclass(frozen=True)
class Matrix:
    """One layer of the checkpoint, or one matrix of a stack."""

    name: str
    n: int
    k: int
    in_stack: int | None = None


# By expert, the matrices whose rows make up that expert's weights. A plain layer has expert None.
Parts = dict[int | None, list[Matrix]]


def _reject(name: str, problem: str) -> NoReturn:
    raise Error(
        f"load_model: {name} is quantized, but {problem}. To load this model, dequantize it with "
        "'blockjit convert --to bf16'"
    )


@dataclass
class Place:
    """A module of the model, and the matrices for each of its quantized parameters."""

    module: torch.nn.Module
    parameters: dict[str, Parts]

    def check(self, name: str) -> None:
        module, kind = self.module, type(self.module).__name__
        if isinstance(module, torch.nn.Linear) and type(module).forward is torch.nn.Linear.forward:
            shapes = {"weight": tuple(module.weight.shape)}
            experts: list[int | None] = [None]
        elif {own for own, _ in module.named_parameters() if "bias" not in own} == {
            "gate_up_proj",
            "down_proj",
        } and getattr(module, "has_gate", False):
            stacks = {own: module.get_parameter(own) for own in ("gate_up_proj", "down_proj")}
            shapes = {
                own: tuple((stack.mT if module.is_transposed else stack).shape[1:])
                for own, stack in stacks.items()
            }
            experts = list(range(len(stacks["down_proj"])))
        else:
            _reject(name, f"the model has a {kind} there, which is no plain linear layer")
        for own, (n, k) in shapes.items():
            for expert in experts:
                parts = self.parameters.get(own, {}).get(expert)
                if not parts:
                    _reject(name, f"not all of its {own} is")
                if sum(part.n for part in parts) != n or any(part.k != k for part in parts):
                    raise Error(
                        f"load_model: {parts[0].name} is [{parts[0].n}, {parts[0].k}], but by "
                        f"config.json, {name}.{own} is [{n}, {k}]",
                        "bad_file",
                    )

    def build(self, linear: Callable[[Matrix], Linear]) -> torch.nn.Module:
        if "weight" in self.parameters:
            return linear(self.parameters["weight"][None][0])
        gate_up, down = self.parameters["gate_up_proj"], self.parameters["down_proj"]
        apply_gate = getattr(self.module, "_apply_gate")  # noqa: B009
        return Experts(
            Expert([linear(part) for part in gate_up[e]], apply_gate, linear(down[e][0]))
            for e in range(len(down))
        )


def find_places(model: PreTrainedModel, checkpoint: _core.Checkpoint) -> dict[str, Place]:
    """By the modules' names. It follows transformers' own renaming of a checkpoint's tensors."""
    transforms = get_model_conversion_mapping(model)
    renamings = [each for each in transforms if isinstance(each, WeightRenaming)]
    converters = [each for each in transforms if isinstance(each, WeightConverter)]
    # Where a converter joins tensors, such as gate and up, it lists them in their order.
    order = {text: at for each in converters for at, text in enumerate(each.source_patterns)}
    weights = model.state_dict()

    found: list[tuple[int, str, int | None, Matrix]] = []
    for name, (_, n, k, stack) in checkpoint.quantized_layers().items():
        key = f"{name}.weight" if stack is None else name
        target, joined = rename_source_key(
            key, renamings, converters, model.base_model_prefix, weights
        )
        if target not in weights and key in weights:
            target, joined = key, None
        if target not in weights:
            continue  # Such as DeepSeek-V3's layer for speculation.
        number = re.search(r"\.experts\.(\d+)\.", name) if weights[target].ndim == 3 else None
        if joined is not None and number is None:
            _reject(name, f"transformers rearranges it into {target}")
        if stack is not None:
            found += [(0, target, e, Matrix(name, n, k, e)) for e in range(stack)]
        else:
            expert = int(number[1]) if number else None
            found.append((order[joined] if joined else 0, target, expert, Matrix(name, n, k)))

    places: dict[str, Place] = {}
    for _, target, expert, matrix in sorted(found, key=lambda each: each[0]):
        owner, _dot, own = target.rpartition(".")
        if owner not in places:
            places[owner] = Place(model.get_submodule(owner), {})
        places[owner].parameters.setdefault(own, defaultdict(list))[expert].append(matrix)
    for owner, place in places.items():
        place.check(owner)
    return places
