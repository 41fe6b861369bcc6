"""Joins the tensors of each expert's own layers into those of an `Experts`."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from .._formats import parse

# A `Linear`'s tensors, by their names in its `state_dict`.
LayerTensors = Mapping[str, Tensor]
# For each expert, the layers that lie one above another in its matrix.
Layers = Sequence[Sequence[LayerTensors]]


def _joined(layers: Layers, name: str) -> Tensor:
    return torch.stack(
        [torch.cat([each[name].reshape(each[name].shape or 1) for each in own]) for own in layers]
    )


def _scales(layer: LayerTensors, stored_format: str, format: str) -> Tensor:
    """Each is repeated for every block of `format` that lies in its own."""
    if stored_format == format:
        return layer["scales"]
    first_rows = torch.arange(0, len(layer["weight"]), parse(format).block_rows, device="cpu")
    return layer["scales"][first_rows // parse(stored_format).block_rows]


def stack_all_but_codes(
    gate_up: Layers, down: Layers, stored_format: str, format: str
) -> dict[str, Tensor]:
    """By their names in `Experts`. Gate's and up's layers must share their input's scale."""
    stacked = {}
    for stack, layers in (("gate_up", gate_up), ("down", down)):
        grids = [[{"grid": _scales(each, stored_format, format)} for each in own] for own in layers]
        stacked[f"{stack}_scales"] = _joined(grids, "grid")
        for name in layers[0][0].keys() & {"bias", "alpha"}:
            stacked[f"{stack}_{name}"] = _joined(layers, name)
    if "down_alpha" in stacked:
        stacked["down_alpha"] = stacked["down_alpha"].flatten()
    if "input_encode_scale" in down[0][0]:
        stacked["input_encode_scale"] = gate_up[0][0]["input_encode_scale"]
        stacked["inner_encode_scale"] = _joined(down, "input_encode_scale").flatten()
    return stacked


# In a `state_dict` of format 1, a loaded model's experts were lists of layers.
_RELEASED_KEY = re.compile(r"(\d+)\.(gate_up\.[01]|gate_proj|up_proj|down|down_proj)\.(\w+)")


def stack_released_state(
    state: dict[str, Tensor], prefix: str, count: int, stored_format: str, format: str
) -> None:
    """Rewrites such keys under `prefix`, if there are any. If some are missing it leaves them all,
    and PyTorch then lists them."""
    found = {
        key: match
        for key in state
        if key.startswith(prefix) and (match := _RELEASED_KEY.fullmatch(key[len(prefix) :]))
    }
    experts: dict[int, dict[str, dict[str, Tensor]]] = {}
    for key, match in found.items():
        experts.setdefault(int(match[1]), {}).setdefault(match[2], {})[match[3]] = state[key]
    kinds = {
        tuple(sorted((name, *sorted(each)) for name, each in own.items()))
        for own in experts.values()
    }
    if sorted(experts) != list(range(count)) or len(kinds) != 1:
        return
    # By their names, down sorts first, and gate before up.
    in_order = [[own[name] for name in sorted(own)] for _, own in sorted(experts.items())]
    gate_up, down = [own[1:] for own in in_order], [own[:1] for own in in_order]
    stacked = stack_all_but_codes(gate_up, down, stored_format, format)
    stacked |= {"gate_up": _joined(gate_up, "weight"), "down": _joined(down, "weight")}
    for key in found:
        del state[key]
    state.update({prefix + name: tensor for name, tensor in stacked.items()})
