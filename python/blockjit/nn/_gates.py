"""The kernels' gates in PyTorch, and which of them a model's own code computes."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .._composite_ops import GATES


def apply_gate(gate_up: Tensor, gate: str, limit: float | None) -> Tensor:
    if gate == "gpt_oss":
        first, up, limit = gate_up[..., ::2], gate_up[..., 1::2], limit or 7.0
    else:
        first, up = gate_up.chunk(2, dim=-1)
    if limit is not None:
        first, up = first.clamp(max=limit), up.clamp(-limit, limit)
    if gate == "gpt_oss":
        return first * torch.sigmoid(1.702 * first) * (up + 1)
    if gate == "silu":
        return functional.silu(first) * up
    return functional.gelu(first, approximate="tanh" if gate == "gelu_tanh" else "none") * up


def find_gate(
    theirs: Callable[[Tensor], Tensor], n: int, limits: list[object]
) -> tuple[str, float | None] | None:
    """The gate and the limit that give the same values on rows of `n`, or None.

    Models name their gates in many ways, and some that share a name differ. So this compares
    values: small ones, where the functions bend, and large ones, which meet any limit.
    """
    rows = max(8, 8192 // n)
    noise = torch.randn(rows, n, generator=torch.Generator().manual_seed(0), device="cpu")
    probe = (noise * torch.logspace(-1, 6, rows, device="cpu")[:, None]).double()
    probe[0] = noise[0] * 2
    expected = theirs(probe)
    numbers = [float(each) for each in limits if isinstance(each, int | float) and 0 < each < 1e6]
    for limit in (None, *numbers):
        for gate in GATES[1:]:
            ours = apply_gate(probe, gate, limit)
            if ours.shape == expected.shape and torch.allclose(ours, expected, 1e-5, 1e-5):
                return gate, limit
    return None
