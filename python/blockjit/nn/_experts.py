from collections.abc import Callable

import torch
from torch import Tensor

from ._linear import Linear


class Expert(torch.nn.Module):
    """`gate_up` is one layer, or two whose outputs go side by side."""

    def __init__(
        self, gate_up: list[Linear], apply_gate: Callable[[Tensor], Tensor], down: Linear
    ) -> None:
        super().__init__()
        self.gate_up = torch.nn.ModuleList(gate_up)
        self.apply_gate = apply_gate
        self.down = down

    def forward(self, input: Tensor) -> Tensor:
        gate_up = torch.cat([part(input) for part in self.gate_up], dim=-1)
        out: Tensor = self.down(self.apply_gate(gate_up))
        return out


class Experts(torch.nn.ModuleList):
    """Stands in for the module that holds a layer's experts in transformers."""

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        total = torch.zeros_like(hidden_states, dtype=torch.float32)
        for expert in sorted(set(top_k_index.flatten().tolist())):
            tokens, places = torch.where(top_k_index == expert)
            weights = top_k_weights[tokens, places, None].float()
            total.index_add_(0, tokens, self[expert](hidden_states[tokens]) * weights)
        return total.to(hidden_states.dtype)
