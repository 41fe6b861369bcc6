"""Makes autograd raise where it reaches an op that has no gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._errors import Error


@torch.library.custom_op("blockjit::no_gradient", mutates_args=())
def no_gradient(upstream: Tensor, shape: list[int], dtype: torch.dtype, what: str) -> Tensor:
    """Stands for a gradient, and raises when it is computed.

    `torch.compile` traces `backward` even if it never runs, so only the real op may raise.
    """
    raise Error(
        f"backward: {what} has no gradient. blockjit.nn.Linear gives those of its input and its "
        "bias. To leave this path out, detach it"
    )


@no_gradient.register_fake
def _(upstream: Tensor, shape: list[int], dtype: torch.dtype, what: str) -> Tensor:
    return upstream.new_empty(shape, dtype=dtype)


def _has_tangent(argument: object) -> bool:
    return isinstance(argument, Tensor) and forward_ad.unpack_dual(argument).tangent is not None


def without_gradient(op: Any) -> Callable[..., object]:  # noqa: ANN401
    """The op's kernel for autograd. It is hand-written, since that of `register_autograd` adds
    several times as much to a call that needs no gradient."""

    def below_autograd(*arguments: object) -> object:
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    class Raising(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> object:  # noqa: ANN401
            ctx.inputs = [
                (list(each.shape), each.dtype) if is_needed else None
                for each, is_needed in zip(arguments, ctx.needs_input_grad, strict=True)
            ]
            return below_autograd(*arguments)

        @staticmethod
        def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:  # noqa: ANN401
            return tuple(each and no_gradient(upstream[-1], *each, str(op)) for each in ctx.inputs)

    def kernel(*arguments: object) -> object:
        # Forward-mode autograd would take an output with no tangent for a constant.
        if forward_ad._current_level >= 0 and any(map(_has_tangent, arguments)):
            raise Error(f"{op} has no forward-mode derivative. To leave this path out, detach it")
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
            return Raising.apply(*arguments)  # type: ignore[no-untyped-call]
        return below_autograd(*arguments)

    return kernel
