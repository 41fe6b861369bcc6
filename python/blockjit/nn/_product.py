"""A quantized layer's output and its gradients, as functions of its tensors."""

from typing import Any

import torch
from torch import Tensor

from .. import ops


def product(
    input: Tensor,
    bias: Tensor | None,
    codes: Tensor,
    scales: Tensor,
    alpha: Tensor | None,
    input_scale: Tensor | None,
    format: str,
    input_format: str | None,
    is_packed: bool,
) -> Tensor:
    """`input_scale` is the input's encode scale for NVFP4, and its static scale for FP8."""
    a: Tensor | tuple[Tensor, Tensor] = input
    if input_format is not None and alpha is not None:
        a = ops.quantize(input, input_format, encode_scale=input_scale)
    elif input_format is not None:
        a = ops.quantize(input, input_format, static_scale=input_scale)
    return ops.gemm(
        a,
        (codes, scales),
        format,
        a_format=input_format,
        bias=bias,
        alpha=alpha,
        dtype=input.dtype,
        is_packed=is_packed,
    )


class ProductWithGradients(torch.autograd.Function):
    """`product`, with the gradients of its input and its bias. Quantizing the input counts as the
    identity. It saves no activation, and `backward` dequantizes the weights for its one product."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Tensor:  # noqa: ANN401
        return product(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:  # noqa: ANN401
        input, _, codes, scales, alpha, input_scale, ctx.format, _, ctx.is_packed = inputs
        ctx.k = input.shape[-1]
        ctx.save_for_backward(codes, scales, alpha, input_scale)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:  # noqa: ANN401
        codes, scales, alpha, input_scale = ctx.saved_tensors
        of_input = of_bias = None
        if ctx.needs_input_grad[0]:
            if ctx.is_packed:
                codes = ops.unpack(codes, ctx.format, ctx.k)
            if alpha is not None and input_scale is not None:
                alpha = alpha * input_scale  # This leaves the weights' own decode scale.
            weight = ops.dequantize(
                codes, scales, ctx.format, dtype=upstream.dtype, decode_scale=alpha
            )
            of_input = upstream @ weight
        if ctx.needs_input_grad[1]:
            of_bias = upstream.reshape(-1, upstream.shape[-1]).sum(0, dtype=torch.float32)
        return of_input, of_bias, *[None] * 7
