"""Makes autograd raise where it reaches an op that has no gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.weak import WeakTensorKeyDictionary

from ._errors import Error

# Autograd follows only floats, so a path through FP4's bytes would end with no error. For each such
# output, this has a float that is in the graph, which the ops that read the bytes take as an input.
_stand_ins = WeakTensorKeyDictionary()


def stand_ins_of(*arguments: object) -> list[Tensor]:
    """For those that an op made from tensors that require a gradient, or that are views of such."""
    if not _stand_ins.data or not torch.is_grad_enabled():
        return []
    tensors = (each for each in arguments if isinstance(each, Tensor))
    bases = (each if each._base is None else each._base for each in tensors)
    return [_stand_ins[base] for base in bases if base in _stand_ins]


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
    return isinstance(argument, Tensor) and forward_ad.unpack_dual(argument).tangent is not None  # type: ignore[no-untyped-call]


def without_gradient(op: Any) -> Callable[..., object]:  # noqa: ANN401
    """The op's kernel for autograd. It is hand-written, since that of `register_autograd` adds
    several times as much to a call that needs no gradient."""

    def below_autograd(*arguments: object) -> Any:  # noqa: ANN401
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    class Raising(torch.autograd.Function):
        """Gives the op's outputs, and last a stand-in for those of them that are bytes."""

        @staticmethod
        def forward(ctx: Any, count: int, *arguments: Any) -> tuple[Tensor, ...]:  # noqa: ANN401
            """The first `count` arguments are the op's, and the rest are their stand-ins."""
            ctx.set_materialize_grads(False)
            ctx.inputs = [
                (list(each.shape), each.dtype) if is_needed else None
                for each, is_needed in zip(arguments, ctx.needs_input_grad[1:], strict=True)
            ]
            out = below_autograd(*arguments[:count])
            outputs = out if isinstance(out, tuple) else (out,)
            return *outputs, outputs[0].new_empty(1, dtype=torch.float32)

        @staticmethod
        def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:  # noqa: ANN401
            given = next((each for each in upstream if each is not None), None)
            return None, *(
                None if each is None or given is None else no_gradient(given, *each, str(op))
                for each in ctx.inputs
            )

    def kernel(*arguments: object) -> object:
        # Forward-mode autograd would take an output with no tangent for a constant.
        if forward_ad._current_level >= 0 and any(map(_has_tangent, arguments)):
            raise Error(f"{op} has no forward-mode derivative. To leave this path out, detach it")
        inputs = (*arguments, *stand_ins_of(*arguments))
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs)):
            return below_autograd(*arguments)
        *outputs, stand_in = Raising.apply(len(arguments), *inputs)  # type: ignore[no-untyped-call]
        for output in outputs:
            if not output.is_floating_point():
                _stand_ins[output] = stand_in
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    return kernel
