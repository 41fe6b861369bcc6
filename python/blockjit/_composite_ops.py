"""Registers `experts`, and the GEMM that has groups, a gate or a quantized output."""

import math

import torch
from torch import Tensor

from . import _kernel
from ._errors import ArgumentError, counted
from ._formats import float_name, parse
from ._library import OUT_DTYPE, gemm_operands
from ._registry import as_activations, as_matrix, as_weights, handle, need_rank, register

GATES = ("none", "silu", "gelu", "gelu_tanh", "gpt_oss")
"""In the order of C++'s `Gate`."""


def gate_keys(op: str, gate: str, limit: float | None) -> str:
    if gate not in GATES:
        raise ArgumentError(f"{op}: gate is {gate!r}, but must be one of {', '.join(GATES[1:])}")
    return f" gate={gate}" + ("" if limit is None else f" limit={float(limit)}")


def _fused_gemm_out(
    a: Tensor,
    a_scales: Tensor | None,
    a_format: str | None,
    b: Tensor,
    b_scales: Tensor | None,
    b_format: str | None,
    is_packed: bool,
    bias: Tensor | None,
    alpha: Tensor | None,
    dtype: torch.dtype,
    group_starts: Tensor | None,
    group_counts: Tensor | None,
    gate: str,
    limit: float | None,
    out_format: str | None,
    out_encode_scale: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """The second is the output's scales, and is empty if it has none."""
    need_rank("gemm: a", a, 1, math.inf, "[..., K]")
    if group_starts is None:
        need_rank("gemm: b", b, 2, 2, "[N, K]")
    else:
        need_rank("gemm: b", b, 3, 3, "[groups, N, K]")
    shape = (*a.shape[:-1], b.shape[-2] if gate == "none" else b.shape[-2] // 2)
    if out_format is None:
        return a.new_empty(shape, dtype=dtype), a.new_empty(0, dtype=torch.uint8)
    format = parse(out_format)
    return format.empty_codes(a, shape), format.empty_scales(a, math.prod(shape[:-1]), shape[-1])


def _fused_gemm(
    out: tuple[Tensor, Tensor],
    a: Tensor,
    a_scales: Tensor | None,
    a_format: str | None,
    b: Tensor,
    b_scales: Tensor | None,
    b_format: str | None,
    is_packed: bool,
    bias: Tensor | None,
    alpha: Tensor | None,
    dtype: torch.dtype,
    group_starts: Tensor | None,
    group_counts: Tensor | None,
    gate: str,
    limit: float | None,
    out_format: str | None,
    out_encode_scale: Tensor | None,
) -> None:
    spec, k, left = gemm_operands(a, a_scales, a_format, b, b_format, bias, alpha)
    spec += f" out={float_name(OUT_DTYPE, dtype) if out_format is None else parse(out_format).text}"
    spec += gate_keys("gemm", gate, limit)
    if group_starts is not None:
        spec += f" groups={b.shape[0]}"
        # The kernel leaves the rows that are in no group, and an op's result must be repeatable.
        for each in out:
            each.zero_()
    _kernel.gemm(
        handle(spec, a.device),
        a=left,
        b=as_weights(b, b_scales, b_format, is_packed, k),
        out=(as_matrix(out[0]), None if out_format is None else out[1]),
        bias=bias,
        alpha=alpha,
        group_starts=group_starts,
        group_counts=group_counts,
        out_encode_scale=out_encode_scale,
    )


def _experts_out(
    input: Tensor,
    input_scales: Tensor | None,
    input_format: str | None,
    ids: Tensor,
    weights: Tensor,
    gate_up: Tensor,
    gate_up_scales: Tensor,
    down: Tensor,
    down_scales: Tensor,
    format: str,
    is_packed: bool,
    gate: str,
    limit: float | None,
    gate_up_bias: Tensor | None,
    down_bias: Tensor | None,
    gate_up_alpha: Tensor | None,
    down_alpha: Tensor | None,
    inner_encode_scale: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    need_rank("experts: input", input, 1, math.inf, "[..., hidden]")
    need_rank("experts: ids", ids, 1, math.inf, "[..., top_k]")
    need_rank("experts: weights", weights, 1, math.inf, "[..., top_k]")
    need_rank("experts: gate_up", gate_up, 3, 3, "[count, 2 * inner, hidden]")
    need_rank("experts: down", down, 3, 3, "[count, hidden, inner]")
    return input.new_empty((*input.shape[:-1], down.shape[1]), dtype=dtype)


def _experts(
    out: Tensor,
    input: Tensor,
    input_scales: Tensor | None,
    input_format: str | None,
    ids: Tensor,
    weights: Tensor,
    gate_up: Tensor,
    gate_up_scales: Tensor,
    down: Tensor,
    down_scales: Tensor,
    format: str,
    is_packed: bool,
    gate: str,
    limit: float | None,
    gate_up_bias: Tensor | None,
    down_bias: Tensor | None,
    gate_up_alpha: Tensor | None,
    down_alpha: Tensor | None,
    inner_encode_scale: Tensor | None,
    dtype: torch.dtype,
) -> None:
    if (gate_up_alpha is None or down_alpha is None) and any(
        each and parse(each).has_global_scale for each in (input_format, format)
    ):
        raise ArgumentError(
            "experts: nvfp4 needs gate_up_alpha and down_alpha, the products of each GEMM's "
            "decode scales"
        )
    a, hidden, left = as_activations(
        "experts: the dtype of input", input, input_scales, input_format
    )
    spec = (
        f"experts count={gate_up.shape[0]} top_k={ids.shape[-1]} hidden={hidden} "
        f"inner={gate_up.shape[1] // 2} a={a} b={parse(format).text} "
        f"out={float_name('experts: dtype', dtype)}{gate_keys('experts', gate, limit)}"
    )
    if hidden != down.shape[1]:
        rows = counted(down.shape[1], "row")
        raise ArgumentError(f"experts: input is {hidden} wide, but down has {rows}")
    if (gate_up_bias is None) != (down_bias is None):
        raise ArgumentError("experts: give both gate_up_bias and down_bias, or neither")
    if gate_up_bias is not None:
        spec += f" bias={float_name('experts: the dtype of gate_up_bias', gate_up_bias.dtype)}"
    _kernel.experts(
        handle(spec, input.device),
        input=left,
        ids=as_matrix(ids),
        weights=as_matrix(weights),
        gate_up=as_weights(gate_up, gate_up_scales, format, is_packed, hidden),
        down=as_weights(down, down_scales, format, is_packed, gate_up.shape[1] // 2),
        out=as_matrix(out),
        gate_up_bias=gate_up_bias,
        down_bias=down_bias,
        gate_up_alpha=gate_up_alpha,
        down_alpha=down_alpha,
        inner_encode_scale=inner_encode_scale,
    )


register(
    "fused_gemm(Tensor a, Tensor? a_scales, str? a_format, Tensor b, Tensor? b_scales,"
    " str? b_format, bool is_packed, Tensor? bias, Tensor? alpha, ScalarType dtype,"
    " Tensor? group_starts, Tensor? group_counts, str gate, float? limit, str? out_format,"
    " Tensor? out_encode_scale) -> (Tensor, Tensor)",
    _fused_gemm_out,
    _fused_gemm,
)
register(
    "experts(Tensor input, Tensor? input_scales, str? input_format, Tensor ids, Tensor weights,"
    " Tensor gate_up, Tensor gate_up_scales, Tensor down, Tensor down_scales, str format,"
    " bool is_packed, str gate, float? limit, Tensor? gate_up_bias, Tensor? down_bias,"
    " Tensor? gate_up_alpha, Tensor? down_alpha, Tensor? inner_encode_scale, ScalarType dtype)"
    " -> Tensor",
    _experts_out,
    _experts,
)
