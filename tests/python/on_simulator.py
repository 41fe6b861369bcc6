"""Runs the compat calls on the CPU, and then those and E5M2's as if on the simulated GPU."""

import blockjit
import e5m2_against_pytorch
import plain
import torch
from blockjit import nn, ops
from blockjit.compat import flashinfer, sgl_kernel, trtllm, vllm
from simulated_gpu import call, download, mirror, pretend

torch.manual_seed(1)
x, g, one = torch.randn(3, 1024).bfloat16(), torch.tensor(400.0), torch.tensor([1e-5])
b, b_scales = ops.quantize(torch.randn(128, 1024), "e4m3:128x128")
b4, b4_scales = trtllm.fp4_quantize(torch.randn(40, 1024), g, 16)
layer = nn.Linear(b, b_scales, "e4m3:128x128", torch.randn(128), quantize_input=True)
alphas = torch.tensor([0.05, 0.02])


def gated():
    """Returns a gate's f32 results, once a handle and an op have both quantized them exactly."""
    weights, options = ((b, b_scales), "e4m3:128x128"), {"alpha": alphas, "gate": "silu"}
    floats = ops.gemm(x, *weights, dtype=torch.float32, **options)
    expected = ops.quantize(floats, "nvfp4:swizzled", encode_scale=g)
    from_op = ops.gemm_quantized(x, *weights, "nvfp4:swizzled", encode_scale=g, **options)
    from_handle = tuple(torch.empty_like(each) for each in from_op)
    spec = "gemm n=128 k=1024 a=bf16 b=e4m3:128x128 out=nvfp4:swizzled gate=silu"
    kernel = blockjit.compile(spec, device=str(x.device))
    kernel(a=x, b=weights[0], out=from_handle, alpha=alphas, out_encode_scale=g)
    for actual, wanted in zip(from_op + from_handle, expected * 2, strict=True):
        assert torch.equal(actual.cpu().view(torch.uint8), wanted.cpu().view(torch.uint8))
    return floats


def results():
    a, a_scales = ops.quantize(x, "e4m3:1x128:colmajor")
    a4, a4_scales = flashinfer.fp4_quantize(x, g)
    packed = vllm.convert_weight_packed(b)
    unswizzled = trtllm.nvfp4_block_scale_interleave_reverse(a4_scales)
    exact = [
        a4.cpu(),
        a4_scales.cpu(),
        unswizzled.cpu(),
        flashinfer.block_scale_interleave(unswizzled).cpu(),
        flashinfer.e2m1_and_ufp8sf_scale_to_float(a4, a4_scales, g),
        flashinfer.mxfp4_dequantize(*flashinfer.mxfp4_quantize(x)),
    ]
    near = [
        sgl_kernel.fp8_blockwise_scaled_mm(a, b.t(), a_scales, b_scales.t(), torch.float32),
        vllm.fp8_scaled_mm_cpu(x, packed, b_scales, [128, 128], None, torch.float32, True),
        trtllm.fp4_gemm(a4, b4, a4_scales, b4_scales, one, False, torch.float32),
        layer(x),
        gated(),
    ]
    return exact, [each.cpu().float() for each in near]


exact, near = results()
pretend()
exact_on_gpu, near_on_gpu = results()
for actual, expected in zip(exact_on_gpu, exact, strict=True):
    assert torch.equal(actual, expected)
for actual, expected in zip(near_on_gpu, near, strict=True):
    assert (actual - expected).norm() < 1e-3 * expected.norm()
for check in e5m2_against_pytorch.CHECKS:
    check()

# The simulator runs a stream only when something waits for it.
codes = flashinfer.fp4_quantize(x, g)[0]
call("cuMemsetD8_v2", mirror(codes)[1], 0, mirror(codes)[2])
assert not download(codes, wait=False).any()
assert torch.equal(codes.cpu(), plain.quantize_fp4(x, 16, g)[0])
print(len(exact + near), "results match, on the current stream")
