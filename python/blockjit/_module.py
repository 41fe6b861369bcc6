from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._errors import ArgumentError
from ._formats import as_bytes


def check_width(input: Tensor, in_features: int) -> None:
    if input.ndim == 0 or input.shape[-1] != in_features:
        raise ArgumentError(
            f"Linear: input has shape {list(input.shape)}, but in_features={in_features} needs "
            f"[..., {in_features}]"
        )


def check_alpha(caller: str, alpha: float) -> None:
    """Two global scales that are each in range can have a product that is not."""
    if alpha != 0 and not 2.0**-126 <= alpha <= 2.0**127:
        raise ArgumentError(
            f"{caller}: the weights' and the input's global scales give a factor of {alpha}, "
            "which float32 cannot hold"
        )


class QuantizedModule(torch.nn.Module):
    """Its tensors follow `.to(device)`, but a cast such as `.half()` spares codes and scales."""

    _castable: tuple[str, ...] = ("bias",)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "QuantizedModule":
        castable = [getattr(self, name) for name in self._castable]

        def keep_dtype(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            if changed.dtype == tensor.dtype or any(tensor is other for other in castable):
                return changed
            return tensor.to(changed.device)

        super()._apply(keep_dtype, recurse)  # type: ignore[no-untyped-call]
        return self

    def _stored_dtypes(self) -> dict[str, torch.dtype]:
        """The true types of the codes and the scales, by name, though they may be held as bytes."""
        raise NotImplementedError

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:  # noqa: ANN401
        # PyTorch would convert their values to the dtype that holds them.
        for name, dtype in self._stored_dtypes().items():
            key = prefix + name
            if not isinstance(given := state_dict.get(key), Tensor):
                continue
            if dtype.itemsize == 1:
                bits = as_bytes(f"load_state_dict: {key}", given, dtype)
                state_dict[key] = bits.view(getattr(self, name).dtype)
            elif given.dtype != dtype:
                raise ArgumentError(f"load_state_dict: {key} is {given.dtype}, but must be {dtype}")
        super()._load_from_state_dict(state_dict, prefix, *rest)
