"""Unquantized layers on our kernels."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import ops
from .._errors import Error
from .._formats import float_name
from .._registry import handle

_DTYPES = (torch.bfloat16, torch.float16)


class PlainLinear(torch.nn.Linear):
    """A `torch.nn.Linear` whose 16-bit inference on the CPU is our GEMM.

    The kernel reads the weights in place, so they stay a parameter that can be tied, trained or
    moved. Whatever the kernel does not cover, such as a gradient, is left to PyTorch.
    """

    @classmethod
    def adopt(cls, module: torch.nn.Module) -> None:
        """Makes the module one of these, if it is a plain layer and its kernel can be had."""
        if type(module) is not torch.nn.Linear or not _suits_kernel(module.weight):
            return
        (n, k), name = module.weight.shape, float_name("weight", module.weight.dtype)
        bias = "" if module.bias is None else f" bias={float_name('bias', module.bias.dtype)}"
        try:
            handle(f"gemm n={n} k={k} a={name} b={name} out={name}{bias}", module.weight.device)
        except Error as error:
            # A folder that was prewarmed for the quantized layers alone must still serve the model.
            if error.code not in ("not_cached", "invalid_spec"):
                raise
        else:
            module.__class__ = cls

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        tensors = (input, weight) if bias is None else (input, weight, bias)
        if (
            all(_suits_kernel(each) and each.dtype == weight.dtype for each in tensors)
            and not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors))
            and forward_ad._current_level < 0
            and not torch.is_autocast_enabled("cpu")
        ):
            return ops.gemm(input, weight, bias=bias)
        return torch.nn.functional.linear(input, weight, bias)


def _suits_kernel(tensor: Tensor) -> bool:
    """A subclass, such as another library's quantized weight, has a `linear` of its own."""
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype in _DTYPES
        and tensor.layout == torch.strided
        and not tensor.is_nested
    )
