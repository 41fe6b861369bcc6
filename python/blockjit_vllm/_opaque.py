"""Calls a layer through one op, into which `torch.compile` does not look.

vLLM needs a model to be one graph, and a layer may take several steps, or loop over its experts.
A graph also takes less time to call with one small input a layer than with all of its tensors.
"""

import itertools
import weakref
from collections.abc import Callable

import torch
from torch import Tensor

_functions: dict[int, Callable[..., Tensor]] = {}
_numbers = itertools.count()


def key_for(function: Callable[..., Tensor]) -> Tensor:
    """What the ops take in place of the function, which lives as long as this does.

    It is a tensor, since a number would be a constant in the graphs that vLLM keeps on disk.
    """
    number = next(_numbers)
    key = torch.tensor([number], device="cpu")
    _functions[number] = function
    weakref.finalize(key, _functions.pop, number)
    return key


def _dense(key: Tensor, input: Tensor, bias: Tensor | None, n: int) -> Tensor:
    return _functions[key.item()](input, bias)  # type: ignore[index]


def _experts(key: Tensor, input: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    return _functions[key.item()](input, ids, weights)  # type: ignore[index]


_library = torch.library.Library("blockjit_vllm", "DEF")  # type: ignore[no-untyped-call]


def _register(
    schema: str, run: Callable[..., Tensor], fake: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    name = _library.define(schema)  # type: ignore[no-untyped-call]
    _library.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"blockjit_vllm::{name}", fake, lib=_library)
    op: Callable[..., Tensor] = getattr(torch.ops.blockjit_vllm, name).default
    return op


dense = _register(
    "dense(Tensor key, Tensor input, Tensor? bias, int n) -> Tensor",
    _dense,
    lambda key, input, bias, n: input.new_empty((*input.shape[:-1], n)),
)
experts = _register(
    "experts(Tensor key, Tensor input, Tensor ids, Tensor weights) -> Tensor",
    _experts,
    lambda key, input, ids, weights: input.new_empty(input.shape),
)
