"""A user's program, which follows the first release's manual. See README.md before you edit it."""

import array
import json

import blockjit
import pytest
import torch
import transformers
from blockjit import nn, ops
from blockjit.compat import deepseek, flashinfer, sgl_kernel, trtllm, vllm

FP8 = "e4m3:128x128"
GEMM = "gemm m=1..2 n=128 k=128 a=f32 b=e4m3:128x128 out=f32 bias=f32"
# 2688 / 5.25 is a power of two, so every step is exact.
VALUE, ENCODE = 5.25, 512.0
X = torch.full((128, 128), VALUE)
PRODUCT = VALUE * VALUE * 128
ONE = torch.ones(())


def are_all(tensor, value):
    return tensor.numel() > 0 and bool((tensor.float() == value).all())


def test_gemm_handles():
    kernel = blockjit.compile(spec=GEMM, device="cpu")
    assert isinstance(kernel, blockjit.Kernel)
    assert (kernel.spec, kernel.device) == (GEMM, "cpu")
    assert kernel.target and kernel.variant(m=2) and blockjit.__version__
    codes = torch.ones(128, 128).to(torch.float8_e4m3fn)
    packed = blockjit.pack(codes=codes, format=FP8)
    assert isinstance(packed, blockjit.PackedWeights) and packed.nbytes >= codes.numel()
    room = torch.empty(kernel.workspace_bytes(max_m=2), dtype=torch.uint8)
    for b in (codes, packed):
        out, bias = torch.zeros(2, 128), array.array("f", [1] * 128)
        kernel(a=X[:2], b=(b, ONE), out=out, bias=bias, alpha=2 * ONE, workspace=room, stream=None)
        assert are_all(out, 256 * VALUE + 1)
    counts = blockjit.cache_counts()
    assert isinstance(counts, blockjit.CacheCounts) and counts.compiled + counts.cached > 0


def test_cast_handles():
    codes, rows, tiles = (torch.zeros(128, k, dtype=torch.uint8) for k in (64, 8, 8))
    scale = torch.zeros(())
    quantize = blockjit.compile("quantize k=128 in=f32 out=nvfp4")
    quantize(input=X, out=(codes, rows), encode_scale=None, computed_encode_scale=scale)
    blockjit.compile("relayout k=128 in=nvfp4 out=nvfp4:swizzled")(input=rows, out=tiles, m=128)
    dequantize = blockjit.compile("dequantize k=128 in=nvfp4:swizzled out=f32")
    for given in ({"encode_scale": scale}, {"decode_scale": 1 / scale}):
        out = torch.zeros_like(X)
        dequantize(input=(codes, tiles), out=out, **given)
        assert are_all(out, VALUE)


def test_errors():
    with pytest.raises(blockjit.ArgumentError) as raised:
        blockjit.compile("gemm")
    assert isinstance(raised.value, blockjit.Error) and isinstance(raised.value, ValueError)
    assert raised.value.code == "invalid_spec"


def test_ops():
    swizzled, square = "nvfp4:swizzled", ONE / ENCODE**2
    codes, rows = ops.quantize(input=X, format="nvfp4", encode_scale=ENCODE, rounding="ceil")
    tiles = ops.relayout(scales=rows, in_format="nvfp4", out_format=swizzled, m=128, k=128)
    for given in ({"encode_scale": ENCODE}, {"decode_scale": 1 / ENCODE}):
        out = ops.dequantize(codes=codes, scales=tiles, format=swizzled, dtype=X.dtype, **given)
        assert are_all(out, VALUE)
    packed = ops.pack(codes=codes, format=swizzled)
    options = {"a_format": "nvfp4", "bias": X[0], "alpha": square, "dtype": X.dtype}
    out = ops.gemm(a=(codes, rows), b=(packed, tiles), b_format=swizzled, is_packed=True, **options)
    assert are_all(out, PRODUCT + VALUE)


def test_layers():
    codes, scales = ops.quantize(X, "nvfp4", encode_scale=ENCODE)
    weights = {"codes": codes, "scales": scales, "format": "nvfp4", "bias": X[0].clone()}
    for given in (
        {"encode_scale": ENCODE, "input_encode_scale": ENCODE},
        {"decode_scale": 1 / ENCODE, "input_decode_scale": 1 / ENCODE},
    ):
        assert are_all(nn.Linear(**weights, quantize_input=True, **given)(X), PRODUCT + VALUE)

    layer = nn.Linear(**weights, quantize_input=True, encode_scale=1, input_encode_scale=1)
    stored = {"weight": codes, "scales": scales, "bias": torch.zeros(128)}
    layer.load_state_dict(stored | {"alpha": ONE / ENCODE**2, "input_encode_scale": ENCODE * ONE})
    assert are_all(layer.pack()(input=X), PRODUCT) and layer.is_packed
    small = nn.Linear.from_float(layer=torch.nn.Linear(64, 8), format="fp8")
    assert (small.in_features, small.out_features, small.format) == (64, 8, FP8)


def test_models(tmp_path):
    plain, fp8 = tmp_path / "plain", tmp_path / "fp8"
    sizes = {"hidden_size": 128, "intermediate_size": 128, "vocab_size": 32}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=2)
    transformers.LlamaForCausalLM(config).save_pretrained(plain)
    steps = []
    report = blockjit.convert(
        source=plain,
        destination=fp8,
        to="fp8",
        skip=["*.down_proj"],
        block_size=None,
        allow_unscaled=False,
        threads=1,
        progress=lambda done, total: steps.append(done == total),
    )
    assert isinstance(report, blockjit.ConvertReport) and steps[-1] and report.left_out == []
    assert 0 < report.converted["model.layers.0.mlp.up_proj"] < 0.1
    assert report.left_alone["model.layers.0.mlp.down_proj"]

    model = nn.load_model(
        path=fp8,
        dtype=torch.float32,
        device="cpu",
        quantize_input=True,
        pack=False,
        model_class=transformers.AutoModelForCausalLM,
    )
    assert isinstance(model.model.layers[0].mlp.up_proj, nn.Linear)
    assert model(torch.tensor([[1, 2]])).logits.isfinite().all()
    specs = blockjit.model_specs(model=fp8, tp=1, a="f16", b=None, out="f32")
    assert "gemm n=128 k=128 a=f16 b=e4m3:128x128 out=f32" in specs

    back = tmp_path / "bf16"
    deepseek.convert_fp8_to_bf16(fp8_path=fp8, bf16_path=back, device="cpu", block_size=128)
    assert "quantization_config" not in json.loads((back / "config.json").read_text())


def test_prewarming(tmp_path):
    (tmp_path / "layers.txt").write_text(f"# One layer.\n{GEMM}\n")
    steps = []
    report = blockjit.prewarm(
        specs=blockjit.read_manifest(path=tmp_path / "layers.txt"),
        targets=["avx2"],
        cache_dir=tmp_path / "kernels",
        jobs=1,
        progress=lambda done, total: steps.append(done == total),
    )
    assert isinstance(report, blockjit.PrewarmReport) and steps[-1]
    assert report.compiled > 0 and (report.cached, report.oldest_driver) == (0, 0)


def test_fp8_calls_of_other_libraries():
    codes, scales = torch.ones(128, 128).to(torch.float8_e4m3fn), torch.ones(1, 1)
    out = sgl_kernel.fp8_blockwise_scaled_mm(
        mat_a=codes, mat_b=codes.t(), scales_a=X[:, :1], scales_b=scales, out_dtype=torch.bfloat16
    )
    assert are_all(out, 128 * VALUE)
    out = vllm.fp8_scaled_mm_cpu(
        mat1=X.bfloat16(),
        mat2=vllm.convert_weight_packed(weight=codes),
        scales2=scales,
        block_size=[128, 128],
        bias=None,
        out_dtype=torch.bfloat16,
        is_vnni=True,
    )
    assert are_all(out, 128 * VALUE)


def test_fp4_calls_of_other_libraries():
    x, scale = X.bfloat16(), torch.tensor([ENCODE])
    options = {"input": x, "global_scale": scale, "sf_vec_size": 16, "sf_use_ue8m0": False}
    codes, rows = flashinfer.fp4_quantize(
        **options, is_sf_swizzled_layout=False, is_sf_8x4_layout=False
    )
    out = flashinfer.e2m1_and_ufp8sf_scale_to_float(
        e2m1_tensor=codes,
        ufp8_scale_tensor=flashinfer.block_scale_interleave(unswizzled_sf=rows),
        global_scale_tensor=1 / scale,
        sf_vec_size=16,
        ufp8_type=1,
        is_sf_swizzled_layout=True,
    )
    assert are_all(out, VALUE)
    mx_codes, mx_scales = flashinfer.mxfp4_quantize(a=torch.ones_like(x))
    assert are_all(flashinfer.mxfp4_dequantize(a_fp4=mx_codes, a_sf=mx_scales), 1)

    codes, tiles = trtllm.fp4_quantize(**options, is_sf_swizzled_layout=True)
    undone = trtllm.nvfp4_block_scale_interleave_reverse(block_scale=tiles.view(128, 8))
    assert torch.equal(undone.view(torch.uint8), rows.view(torch.uint8))
    out = trtllm.fp4_gemm(
        mat1=codes,
        mat2=codes,
        mat1_scale=tiles,
        mat2_scale=tiles,
        alpha=scale**-2,
        sf_use_ue8m0=False,
        out_dtype=torch.float32,
    )
    assert are_all(out, PRODUCT)
    config = trtllm.QuantConfig(quant_algo=trtllm.QuantAlgo.NVFP4)
    layer = trtllm.Linear(
        in_features=128, out_features=128, bias=False, dtype=torch.float32, quant_config=config
    )
    stored = {"weight": codes, "weight_scale": rows}
    layer.load_weights(weights=[stored | {"weight_scale_2": 1 / scale, "input_scale": 1 / scale}])
    assert are_all(layer(input=X), PRODUCT)
