import weakref

import blockjit
import plain
import pytest
import torch
from blockjit import nn, ops
from blockjit.compat import flashinfer, trtllm
from torch.autograd import forward_ad

FP8 = "e4m3:128x128"


def layer_and_values(format, quantize_input=False):
    options = {"bias": torch.randn(40), "quantize_input": quantize_input}
    if format == "nvfp4":
        codes, scales = plain.quantize_fp4(torch.randn(40, 160), 16, 512)
        layer = nn.Linear(codes, scales, format, encode_scale=512, input_encode_scale=64, **options)
        return layer, plain.fp4_values(codes, scales, 16, 1 / 512).double()
    codes, scales = plain.random_fp8(40, 160), torch.rand(1, 2) / 100
    return nn.Linear(codes, scales, format, **options), plain.fp8_values(codes, scales, (128, 128))


@pytest.mark.parametrize("format", [FP8, "nvfp4"])
@pytest.mark.parametrize(("quantize_input", "pack"), [(False, True), (True, False)])
def test_a_layer_gives_the_gradients_of_its_input_and_bias(device, format, quantize_input, pack):
    layer, weight = layer_and_values(format, quantize_input)
    layer = layer.to(device).pack() if pack else layer.to(device)
    layer.bias.requires_grad_()
    x, upstream = torch.randn(2, 3, 160, device=device, requires_grad=True), torch.randn(2, 3, 40)
    out = layer(x)
    with torch.no_grad():
        plain.assert_same(out.detach(), layer(x))
    out.mul_(2).backward(upstream.to(device))
    plain.assert_near(x.grad, 2 * upstream.double() @ weight)
    plain.assert_near(layer.bias.grad, 2 * upstream.double().sum((0, 1)))


def test_the_gradient_survives_compiling_and_torch_func():
    layer, weight = layer_and_values("nvfp4")
    x, upstream = torch.randn(3, 160, requires_grad=True), torch.randn(3, 40)
    torch.compile(layer.pack(), fullgraph=True, backend="aot_eager")(x).backward(upstream)
    plain.assert_near(x.grad, upstream.double() @ weight)
    by_func = torch.func.grad(lambda x: (layer(x) * upstream).sum())(x.detach())
    plain.assert_near(by_func, upstream.double() @ weight)


def test_an_op_with_no_gradient_raises_in_backward_and_not_before():
    b, fixed = ops.quantize(torch.randn(64, 64), FP8), torch.randn(1, 64)
    theirs = trtllm.Linear(64, 64, quant_config=trtllm.QuantConfig(trtllm.QuantAlgo.NVFP4))
    layer = nn.Linear(*b, FP8)
    fp4 = ops.quantize(torch.randn(64, 64), "mxfp4")

    def packed_rows(x):
        codes, scales = ops.quantize(x, "mxfp4")
        return ops.pack(codes, "mxfp4"), scales.detach()

    def with_learned_scales(x):
        return torch.func.functional_call(layer, {"scales": x[:, :1]}, x)

    calls = [
        lambda x: ops.gemm(x, b, FP8),
        lambda x: ops.dequantize(*ops.quantize(x, "mxfp4"), "mxfp4"),
        lambda x: ops.gemm(ops.quantize(x, "mxfp4"), fp4, "mxfp4", a_format="mxfp4"),
        lambda x: ops.gemm(fixed, packed_rows(x.expand(64, 64)), "mxfp4", is_packed=True),
        lambda x: flashinfer.mxfp4_dequantize(
            *(y.view_as(y) for y in flashinfer.mxfp4_quantize(x))
        ),
        lambda x: ops.gemm(fixed, b, FP8, bias=x[0]),
        lambda x: ops.dequantize(*ops.quantize(x, FP8), FP8),
        theirs,
        with_learned_scales,
    ]
    calls += [torch.compile(each, fullgraph=True, backend="aot_eager") for each in calls[:3]]
    for call in calls:
        x = torch.randn(1, 64, requires_grad=True)
        total = (x + call(x)).sum()
        with pytest.raises(blockjit.Error, match=r"blockjit\.\w+.* has no gradient"):
            total.backward()


def test_detached_codes_are_constants_and_free_their_graph():
    weight, x = torch.randn(8, 64, requires_grad=True), torch.randn(2, 64, requires_grad=True)
    codes, scales = ops.quantize(weight, "mxfp4")
    assert not ops.dequantize(codes.detach(), scales.detach(), "mxfp4").requires_grad
    nn.Linear(codes, scales, "mxfp4")(x).sum().backward()
    plain.assert_near(x.grad, torch.ones(2, 8) @ plain.fp4_values(codes, scales, 32))
    alive = weakref.ref(weight)
    del weight, codes, scales
    assert alive() is None


def test_forward_mode_raises_only_where_a_tangent_would_be_lost():
    layer, weight = layer_and_values(FP8)
    x, tangent = torch.randn(2, 3, 160)
    with pytest.raises(blockjit.Error, match="no forward-mode derivative"):
        torch.func.jvp(layer, (x,), (tangent,))
    with forward_ad.dual_level():
        plain.assert_near(layer(x), x.double() @ weight.T + layer.bias)
        with pytest.raises(blockjit.Error, match="no forward-mode derivative"):
            layer(forward_ad.make_dual(x, tangent))


def test_backward_raises_if_a_handle_has_overwritten_what_it_saved():
    dequantize = blockjit.compile("dequantize k=8 in=e4m3:row out=f32")
    given = (plain.random_fp8(2, 8), torch.ones(2))
    x, factor = torch.ones(2, 8, requires_grad=True), torch.ones(2, 8)
    total = (x * factor).sum()
    dequantize(input=given, out=factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()
    with torch.inference_mode():
        out = torch.empty(2, 8)
    dequantize(input=given, out=out)
    plain.assert_same(out, given[0].float())
