"""Experts as lists of layers, which run one at a time. They serve what `Experts` cannot."""

from collections.abc import Callable

import torch
from torch import Tensor


class Expert(torch.nn.Module):
    """`gate_up` is one layer, or two whose outputs go side by side."""

    def __init__(
        self,
        gate_up: list[torch.nn.Module],
        apply_gate: Callable[[Tensor], Tensor],
        down: torch.nn.Module,
    ) -> None:
        super().__init__()
        self.gate_up = torch.nn.ModuleList(gate_up)
        self.apply_gate = apply_gate
        self.down = down

    def forward(self, input: Tensor) -> Tensor:
        gate_up = torch.cat([part(input) for part in self.gate_up], dim=-1)
        out: Tensor = self.down(self.apply_gate(gate_up))
        return out


class ExpertList(torch.nn.ModuleList):
    """Stands in for the module that holds a layer's experts in transformers."""

    @property
    def num_experts(self) -> int:
        return len(self)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        total = torch.zeros_like(hidden_states, dtype=torch.float32)
        for expert in sorted(set(top_k_index.flatten().tolist())):
            tokens, places = torch.where(top_k_index == expert)
            weights = top_k_weights[tokens, places, None].float()
            total.index_add_(0, tokens, self[expert](hidden_states[tokens]) * weights)
        return total.to(hidden_states.dtype)


class Llama4Gate(torch.nn.Module):
    def __init__(self, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, dim=-1)
        return self.activation(gate) * up


class Llama4ExpertList(torch.nn.ModuleList):
    """Llama 4 gives each expert every token, times a weight that is 0 where it is not routed."""

    def forward(self, hidden_states: Tensor) -> Tensor:
        rows = hidden_states.reshape(len(self), -1, hidden_states.shape[-1])
        out = torch.zeros_like(rows)
        # With no biases, a row of zeros gives zeros.
        is_routed = rows.ne(0).any(-1)
        for expert in is_routed.any(-1).nonzero().flatten().tolist():
            out[expert, is_routed[expert]] = self[expert](rows[expert, is_routed[expert]])
        return out.flatten(0, 1)
