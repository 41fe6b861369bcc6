"""Takes the codes and the scales back out of the layers that have replaced a model's modules."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .._formats import parse
from ._expert_lists import Expert
from ._experts import Experts
from ._linear import Linear


@dataclass(frozen=True)
class Rows:
    """Some rows of one weight, [outputs, inputs]. Each tensor here has an entry for each row."""

    values: Tensor
    """The codes as bytes, or the weights themselves if there are no `scales`."""
    bias: Tensor | None = None
    scales: Tensor | None = None
    alpha: Tensor | None = None

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(**{name: each[rows] for name, each in self.tensors.items()})

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: each for name, each in vars(self).items() if each is not None}


def _quantized(
    codes: Tensor, scales: Tensor, format: str, bias: Tensor | None, alpha: Tensor | None
) -> Rows:
    rows = torch.arange(len(codes), device=codes.device)
    if alpha is not None:  # One value, or one for gate and one for up.
        alpha = alpha.reshape(-1)[rows * alpha.numel() // len(codes)]
    return Rows(codes, bias, scales[rows // parse(format).block_rows], alpha)


def _of_layer(layer: torch.nn.Module) -> Rows:
    state = layer.state_dict()  # It unpacks the codes.
    if not isinstance(layer, Linear):
        return Rows(state["weight"], state.get("bias"))
    return _quantized(state["weight"], layer.scales, layer.format, layer.bias, layer.alpha)


def held_rows(module: torch.nn.Module, weight: str) -> list[list[Rows]]:
    """What stands for one weight of the module that this replaced: for each expert, or for the one
    matrix of a linear layer, its parts from top to bottom."""
    is_down = weight == "down_proj"
    if isinstance(module, Experts):
        stack = "down" if is_down else "gate_up"
        scales, *optional = (getattr(module, f"{stack}_{n}") for n in ("scales", "bias", "alpha"))
        return [
            [
                _quantized(
                    codes, scales[e], module.format, *(t if t is None else t[e] for t in optional)
                )
            ]
            for e, codes in enumerate(module.codes(stack))
        ]
    if not isinstance(module, torch.nn.ModuleList):
        return [[_of_layer(module)]]

    def layers_of(expert: torch.nn.Module) -> list[torch.nn.Module]:
        if isinstance(expert, Expert):
            return [expert.down] if is_down else list(expert.gate_up)
        names = ["down_proj"] if is_down else ["gate_proj", "up_proj"]  # Llama 4's own list.
        return [expert.get_submodule(name) for name in names]

    return [[_of_layer(layer) for layer in layers_of(expert)] for expert in module]


def rows_between(parts: list[Rows], start: int, stop: int) -> Rows:
    """Of parts that lie one above another. Those that the range meets must be of one kind."""
    met = []
    for part in parts:
        if start < len(part.values) and stop > 0:
            met.append(part[max(start, 0) : stop].tensors)
        start, stop = start - len(part.values), stop - len(part.values)
    return Rows(**{name: torch.cat([each[name] for each in met]) for name in met[0]})
