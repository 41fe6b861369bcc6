"""Finds where each row of a layer's weight comes from, by watching the model load.

Each of vLLM's models has its own code to rename, fuse, reorder and shard its weights. That code is
given stand-ins, as if the checkpoint were not quantized. Where it copies one into a layer's
weight, we note which stored rows those are, and write nothing.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from blockjit.nn._stored import QuantizedTensor
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ._stand_in import StandIn, without_repeats

# What a row's source is, where it is not the number of a stored matrix.
_UNWRITTEN, _VALUES = -1, -2


@dataclass(frozen=True)
class Part:
    """Some rows of one stored matrix, cut to `k` columns from `first_col`."""

    stored: QuantizedTensor
    expert: int | None
    rows: Tensor
    first_col: int
    k: int


def _as_stored_rows(source: StandIn, shape: torch.Size) -> tuple[Tensor, int] | None:
    """Its stored rows and its first column, if each of its rows is the same run of a stored row."""
    rows, cols = without_repeats(source.rows), without_repeats(source.cols)
    first = int(cols.flatten()[0])
    run = torch.arange(first, first + shape[-1], device="cpu")
    if source.shape == shape and (rows == rows[..., :1]).all() and (cols == run).all():
        return source.rows[..., 0], first
    return None


class Origins:
    """For one weight, which is a dense matrix or a stack of them."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight.detach()
        # For each row: its source's place in `_source_numbers`, and its row there.
        self._sources = torch.full(weight.shape[:-1], _UNWRITTEN, device="cpu")
        self._rows = torch.zeros_like(self._sources)
        self._source_numbers: dict[tuple[QuantizedTensor, int], int] = {}
        self._skipped_copies: list[tuple[Tensor, Callable[[], Tensor]]] = []

    @property
    def has_codes(self) -> bool:
        return bool(self._skipped_copies)

    def first_unwritten(self) -> list[int] | None:
        """The index of a row that nothing was loaded into."""
        missing = (self._sources == _UNWRITTEN).nonzero()
        return missing[0].tolist() if len(missing) else None

    def note_copy(self, view: Tensor, source: Tensor) -> bool:
        """Whether the note takes the place of `view.copy_(source)`."""
        if not self._has_whole_rows(view):
            self.use_values()
            return False
        sources = self._entries(self._sources, view)
        if isinstance(source, StandIn) and (found := _as_stored_rows(source, view.shape)):
            numbers, (rows, first_col) = self._source_numbers, found
            sources.fill_(numbers.setdefault((source.stored, first_col), len(numbers)))
            self._entries(self._rows, view).copy_(rows)
            self._skipped_copies.append((view, source.read_values))
            return True
        if (sources >= 0).any():
            self.use_values()
        sources.fill_(_VALUES)
        return False

    def use_values(self) -> None:
        """Makes the skipped copies after all, so that the weight is an ordinary one."""
        for view, read_values in self._skipped_copies:
            view.copy_(read_values())
        self._skipped_copies.clear()
        self._sources.fill_(_VALUES)

    def parts(self, *expert: int) -> Iterator[Part | Tensor]:
        """One matrix's rows, in order. Those that were loaded unquantized come as their values."""
        keys, k = list(self._source_numbers), self._weight.shape[-1]
        for number, place in _runs(self._sources[expert]):
            if number == _VALUES:
                yield self._weight[expert][place].clone()
                continue
            (stored, first_col), rows = keys[number], self._rows[expert][place]
            for matrix, own in _runs(rows // stored.n):
                stored_expert = None if stored.experts is None else matrix
                yield Part(stored, stored_expert, rows[own] % stored.n, first_col, k)

    def _has_whole_rows(self, view: Tensor) -> bool:
        k = self._weight.shape[-1]
        if view.dtype != self._weight.dtype or view.shape[-1:] != (k,) or view.numel() == 0:
            return False
        steps = [view.storage_offset(), *view.stride()[:-1]]
        return view.stride(-1) == 1 and all(step % k == 0 for step in steps)

    def _entries(self, table: Tensor, view: Tensor) -> Tensor:
        k = self._weight.shape[-1]
        strides = [stride // k for stride in view.stride()[:-1]]
        return table.as_strided(view.shape[:-1], strides, view.storage_offset() // k)


def _runs(values: Tensor) -> Iterator[tuple[int, slice]]:
    """Each run of equal values, and where it lies."""
    distinct, counts = values.unique_consecutive(return_counts=True)  # type: ignore[no-untyped-call]
    bounds = itertools.pairwise([0, *counts.cumsum(0).tolist()])
    return zip(distinct.tolist(), itertools.starmap(slice, bounds), strict=True)


class Watcher(TorchDispatchMode):
    """While it is entered, it sees every op on the weights that it was told to watch."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._by_address: dict[int, Origins] = {}

    def watch(self, weight: Tensor) -> None:
        if weight.is_contiguous() and weight.storage_offset() == 0:
            self._by_address[weight.untyped_storage().data_ptr()] = Origins(weight)

    def origins_of(self, tensor: object) -> Origins | None:
        if not isinstance(tensor, Tensor) or isinstance(tensor, StandIn):
            return None
        return self._by_address.get(tensor.untyped_storage().data_ptr())

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        with self:  # An op such as `contiguous` may or may not read values. Its steps show which.
            if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        is_copy = func is torch.ops.aten.copy_.default
        if not func.is_view:
            # The model's code uses these weights' values, as when it builds one from another.
            for each in tree_leaves((args[1:] if is_copy else args, kwargs)):
                if origins := self.origins_of(each):
                    origins.use_values()
        if is_copy and (origins := self.origins_of(args[0])) and origins.note_copy(*args[:2]):
            return args[0]
        return func(*args, **kwargs)
