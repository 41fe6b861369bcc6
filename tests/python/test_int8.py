"""int8 activations for FP4 weights, against their definition in plain PyTorch."""

import blockjit
import plain
import pytest
import torch
from blockjit import nn, ops
from test_experts import HIDDEN, layer_of, values_of
from test_models import TOKENS, quantized


def to_int8(x):
    """Codes and scales."""
    blocks = x.float().reshape(-1, x.shape[-1] // 32, 32)
    scales = blocks.abs().amax(-1, keepdim=True) / 127
    return (blocks / scales).round().to(torch.int8).view(x.shape), scales[..., 0]


def rounded(x):
    codes, scales = to_int8(x)
    return (codes.double().view(len(scales), -1, 32) * scales[..., None]).view(x.shape)


@pytest.mark.parametrize("shape", [(96,), (5, 96), (2, 3, 96), (2, 2, 2, 96)])
def test_quantize_gives_the_defined_codes(shape):
    x = torch.randn(shape).bfloat16()
    for ours, expected in zip(ops.quantize(x, "int8:1x32"), to_int8(x), strict=True):
        plain.assert_same(ours, expected)


@pytest.mark.parametrize("format", ["int8:1x32", "e4m3:1x128", "e4m3:row:bf16", "mxfp4", "nvfp4"])
def test_an_eager_quantize_equals_the_registered_op(format):
    x = torch.randn(3, 2, 320)[..., ::2].transpose(0, 1)
    g = torch.tensor(400.0) if format == "nvfp4" else None
    for input in (x, x[0], x.contiguous(), x[0, :0]):
        expected = torch.ops.blockjit.quantize(input, format, g, "ceil")
        for pair in zip(ops.quantize(input, format, encode_scale=g), expected, strict=True):
            plain.assert_same(*pair)


@pytest.mark.parametrize(("format", "block"), [("nvfp4", 16), ("mxfp4", 32)])
def test_a_layer_is_exact_for_its_rounded_input(format, block):
    x, bias = torch.randn(2, 3, 64, requires_grad=True), torch.randn(40)
    codes, scales = plain.quantize_fp4(torch.randn(40, 64), block, 512)
    weight = plain.fp4_values(codes, scales, block, 1 / 512).double()
    given = {"encode_scale": 512, "input_encode_scale": 3} if format == "nvfp4" else {}
    layer = nn.Linear(codes, scales, format, bias, quantize_input="int8", **given).pack()
    out = layer(x)
    plain.assert_near(out.detach(), rounded(x.detach()) @ weight.T + bias)
    plain.assert_same(torch.compile(layer, fullgraph=True, backend="aot_eager")(x.detach()), out)
    out.sum().backward()
    plain.assert_near(x.grad, weight.sum(0).expand(x.shape))


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_experts_round_the_inputs_of_both_gemms(format):
    layer, x = layer_of(format, quantize_input="int8").pack(), torch.randn(3, HIDDEN)
    gate, up = (rounded(x) @ values_of(layer, "gate_up")[2].T).chunk(2, -1)
    expected = rounded(torch.nn.functional.silu(gate) * up) @ values_of(layer, "down")[2].T
    plain.assert_near(layer(x, torch.full((3, 1), 2), torch.ones(3, 1)), expected)


def test_an_fp8_layer_leaves_its_input_as_it_is():
    theirs, x = torch.nn.Linear(64, 8), torch.randn(3, 64)
    layer = nn.Linear.from_float(theirs, "fp8", quantize_input="int8")
    plain.assert_same(layer(x), nn.Linear.from_float(theirs, "fp8")(x))


@pytest.mark.parametrize("how", ["INT8", "fp8", "False", torch.int8])
def test_any_other_text_is_refused(how):
    with pytest.raises(blockjit.ArgumentError, match="must be False, True or 'int8'"):
        nn.Linear.from_float(torch.nn.Linear(64, 8), "mxfp4", quantize_input=how)


@pytest.mark.parametrize(("kind", "to"), [("llama", "nvfp4"), ("gpt_oss", "mxfp4")])
@pytest.mark.filterwarnings("ignore:.*transformers")
def test_a_model_stays_close_and_its_prewarm_covers_it(tmp_path, run_python, kind, to):
    folder = quantized(tmp_path, kind, to)
    exact, ours = (
        nn.load_model(folder, dtype=torch.float32, quantize_input=how)(TOKENS).logits
        for how in (False, "int8")
    )
    assert 1e-5 < (ours - exact).norm() / exact.norm() < 0.03
    blockjit.prewarm(blockjit.model_specs(folder, a="int8"), cache_dir=tmp_path / "kernels")
    script = """
        import blockjit, torch
        blockjit.nn.load_model("model", quantize_input="int8")(torch.arange(3, 40)[None])
        print(blockjit.cache_counts().compiled)
        """
    assert int(run_python(script, BLOCKJIT_CACHE_PATH="kernels")) == 0
    with pytest.raises(blockjit.ArgumentError, match="only on the CPU"):
        nn.load_model(folder, device="cuda", quantize_input="int8")
