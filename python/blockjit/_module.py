from collections.abc import Callable

import torch
from torch import Tensor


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
