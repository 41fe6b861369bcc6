"""A tensor that stands for a quantized weight while a model's own code loads it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from blockjit import Error
from blockjit.nn._stored import QuantizedTensor
from torch import Tensor
from torch.utils._pytree import tree_map_only

_aten = torch.ops.aten
_VIEWS = {
    _aten.alias,
    _aten.detach,
    _aten.expand,
    _aten.permute,
    _aten.select,
    _aten.slice,
    _aten.split,
    _aten.split_with_sizes,
    _aten.squeeze,
    _aten.t,
    _aten.transpose,
    _aten.unbind,
    _aten.unsqueeze,
}


def without_repeats(tensor: Tensor, first_dim: int = 0) -> Tensor:
    """Undoes `expand`, from that dimension on."""
    for dim in range(first_dim, tensor.ndim):
        if tensor.stride(dim) == 0:
            tensor = tensor.narrow(dim, 0, min(1, tensor.shape[dim]))
    return tensor


def _take(tensor: Tensor, indices: Tensor) -> Tensor:
    return without_repeats(tensor, 1)[indices].expand(-1, *tensor.shape[1:])


def _as_rearrangement(
    func: Any, dtype: torch.dtype, rest: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[..., Any] | None:
    """The op as a function of its first argument, if it moves elements and changes none."""
    if func.overloadpacket in _VIEWS:
        return lambda tensor: func(tensor, *rest, **kwargs)
    if func in (_aten.view.default, _aten._unsafe_view.default):
        return lambda tensor: tensor.reshape(rest[0])
    if func is _aten.index.Tensor and len(rest[0]) == 1 and rest[0][0].ndim == 1:
        return lambda tensor: _take(tensor, rest[0][0])
    keeps_dtype = kwargs.get("dtype") in (None, dtype)
    if func in (_aten.clone.default, _aten._to_copy.default) and keeps_dtype:
        return lambda tensor: tensor
    return None


class StandIn(Tensor):
    """It has the shape and dtype of the unquantized weight, and holds no values.

    Instead, `rows` and `cols` say which stored code each element is. In a stack, the rows count on
    from one expert to the next. Slicing, transposing and reshaping are applied to those two, which
    repeat one column and one row, and so take little memory. Any other op gets the real values.
    """

    stored: QuantizedTensor
    rows: Tensor
    cols: Tensor
    read_values: Callable[[], Tensor]
    """It must refer to no stand-in. It is kept, and a reordering can make `rows` large."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def of(
        cls, stored: QuantizedTensor, dtype: torch.dtype, read_values: Callable[[], Tensor]
    ) -> "StandIn":
        shape = (*stored.shape[:-2], stored.n, stored.k)
        numbers = functools.partial(torch.arange, dtype=torch.int32, device="cpu")
        rows = numbers((stored.experts or 1) * stored.n).view(*shape[:-1], 1).expand(shape)
        cols = numbers(stored.k).expand(shape)
        if stored.is_transposed:
            rows, cols = rows.mT, cols.mT
        return cls._make(stored, dtype, rows, cols, read_values)

    @classmethod
    def _make(
        cls,
        stored: QuantizedTensor,
        dtype: torch.dtype,
        rows: Tensor,
        cols: Tensor,
        read_values: Callable[[], Tensor],
    ) -> "StandIn":
        made: StandIn = cls._make_wrapper_subclass(cls, rows.shape, dtype=dtype, device=rows.device)
        made.stored, made.rows, made.cols, made.read_values = stored, rows, cols, read_values
        return made

    def _rearranged(self, move: Callable[..., Any]) -> "StandIn | list[StandIn]":
        rows, cols, read = move(self.rows), move(self.cols), self.read_values
        make = functools.partial(self._make, self.stored, self.dtype)
        if isinstance(rows, Tensor):
            return make(rows, cols, lambda: move(read()))

        def read_piece(index: int) -> Tensor:
            piece: Tensor = move(read())[index]
            return piece

        return [make(rows[i], cols[i], functools.partial(read_piece, i)) for i in range(len(rows))]

    @classmethod
    def _joined(cls, tensors: list[Tensor], dim: int = 0) -> "StandIn | None":
        """`torch.cat`, if they all come from one stored weight."""
        own = [each for each in tensors if isinstance(each, cls)]
        if len(own) < len(tensors) or len({each.stored for each in own}) > 1:
            return None
        readers = [each.read_values for each in own]
        return cls._make(
            own[0].stored,
            own[0].dtype,
            torch.cat([each.rows for each in own], dim),
            torch.cat([each.cols for each in own], dim),
            lambda: torch.cat([read() for read in readers], dim),
        )

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls,
        func: Any,
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        if func is _aten.cat.default and (joined := cls._joined(*args, **kwargs)) is not None:
            return joined
        if isinstance(first := args[0], cls):
            if move := _as_rearrangement(func, first.dtype, args[1:], kwargs):
                return first._rearranged(move)
            if func._schema.is_mutable:
                raise Error(
                    f"blockjit: the model's code changes {first.stored.name} in place as it loads, "
                    "so that layer cannot be quantized. Convert the model again, and skip it"
                )
        args, kwargs = tree_map_only(cls, lambda each: each.read_values(), (args, kwargs))
        return func(*args, **kwargs)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"StandIn({self.stored.name}, {list(self.shape)})"
