"""Handles, ops and layers on each device's own tensors, against plain PyTorch on the CPU."""

import blockjit
import plain
import pytest
import torch
from blockjit import nn, ops
from operands import FLOATS, PAIRS, quantize_fp8_rows, random_operand

N, K = 200, 1024
FP8 = "e4m3:128x128"
# A GPU splits K for the first two, and not for the last.
BATCHES = (1, 40, 300)


@pytest.mark.parametrize(("a_format", "b_format"), PAIRS)
def test_a_handle_multiplies_with_no_workspace_or_stream_given(device, a_format, b_format):
    spec = f"gemm m=1..300 n={N} k={K} a={a_format} b={b_format} out=f32 bias=f32"
    gemm = blockjit.compile(spec, device)
    b, bias, alpha = random_operand(b_format, N, K, device), 8 * torch.randn(N), torch.tensor(0.75)
    for m in BATCHES:
        a, out = random_operand(a_format, m, K, device), torch.full((m, N), torch.nan).to(device)
        gemm(a=a.given, b=b.given, out=out, bias=bias.to(device), alpha=alpha.to(device))
        plain.assert_near(out, 0.75 * a.values @ b.values.T + bias)


def test_a_handle_reads_an_unaligned_view_and_writes_only_its_own(device):
    gemm = blockjit.compile(f"gemm m=5 n={N} k={K} a=bf16 b={FP8} out=f32", device)
    wide, b = random_operand("bf16", 5, K + 3, device), random_operand(FP8, N, K, device)
    whole = torch.zeros(5, N + 10).to(device)
    gemm(a=wide.given[:, 3:], b=b.given, out=whole[:, 5:-5])
    plain.assert_near(whole, torch.nn.functional.pad(wide.values[:, 3:] @ b.values.T, (5, 5)))
    assert not whole.cpu()[:, [4, -5]].any()


@pytest.mark.parametrize(("a_format", "b_format"), PAIRS)
def test_the_op_makes_its_output_on_the_operands_device(device, a_format, b_format):
    a, b = random_operand(a_format, 24, K, device), random_operand(b_format, N, K, device)
    quantized = None if a_format in FLOATS else a_format
    out = ops.gemm(a.given, b.given, b_format, a_format=quantized, alpha=0.5)
    assert (out.device, out.dtype) == (b.given[0].device, FLOATS.get(a_format, torch.bfloat16))
    plain.assert_near(out, 0.5 * a.values @ b.values.T)


def test_fp8_is_quantized_and_dequantized_to_the_defined_bytes(device):
    x = torch.randn(37, 512).bfloat16()
    codes, scales, values = quantize_fp8_rows(x)
    ours = ops.quantize(x.to(device), "e4m3:1x128")
    plain.assert_same(ours[0], codes)
    plain.assert_same(ours[1], scales)
    plain.assert_same(ops.dequantize(*ours, "e4m3:1x128", dtype=torch.float32), values.float())


@pytest.mark.parametrize(("format", "block", "g"), [("nvfp4", 16, 256.0), ("mxfp4", 32, None)])
def test_fp4_is_quantized_swizzled_and_dequantized_to_the_defined_bytes(device, format, block, g):
    x = torch.randn(137, 192).half()
    codes, scales = plain.quantize_fp4(x, block, g or 1)
    ours = ops.quantize(x.to(device), format, encode_scale=g)
    swizzled = ops.relayout(ours[1], format, f"{format}:swizzled", *x.shape)
    plain.assert_same(ours[0], codes)
    plain.assert_same(swizzled.view(torch.uint8), plain.swizzle(scales))
    back = ops.dequantize(
        ours[0], swizzled, f"{format}:swizzled", dtype=torch.float32, encode_scale=g
    )
    plain.assert_same(back, plain.fp4_values(codes, scales, block, 1 / (g or 1)))


@pytest.mark.parametrize("packs", [False, True])
@pytest.mark.parametrize("format", [FP8, "mxfp8", "nvfp4", "mxfp4"])
def test_a_layer_moves_to_the_device_and_keeps_its_state(device, format, packs):
    b, bias = random_operand(format, N, K, "cpu"), 8 * torch.randn(N)
    scale = {"decode_scale": 1.0} if format == "nvfp4" else {}
    layer = nn.Linear(*b.given, format, bias, **scale).to(device)
    if packs:
        layer.pack()
    for m in BATCHES:
        x = torch.randn(m, 1, K).bfloat16()
        plain.assert_near(layer(x.to(device)), x.double() @ b.values.T + bias)
    plain.assert_same(layer.state_dict()["weight"].view(torch.uint8), b.given[0].view(torch.uint8))


def test_a_layer_quantizes_its_input_on_the_device(device):
    b = random_operand(FP8, N, K, "cpu")
    layer = nn.Linear(*b.given, FP8, quantize_input=True).to(device)
    for m in BATCHES:
        x = torch.randn(m, K).bfloat16()
        plain.assert_near(layer(x.to(device)), quantize_fp8_rows(x)[2] @ b.values.T)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_tensor_that_was_left_on_the_host_is_an_error(device):
    a, b = random_operand("bf16", 3, K, "cpu"), random_operand(FP8, N, K, device)
    gemm = blockjit.compile(f"gemm m=3 n={N} k={K} a=bf16 b={FP8} out=f32", device)
    with pytest.raises(blockjit.ArgumentError, match="cpu"):
        gemm(a=a.given, b=b.given, out=torch.empty(3, N).to(device))
    with pytest.raises(blockjit.ArgumentError, match="cpu"):
        ops.gemm(a.given, b.given, FP8)
