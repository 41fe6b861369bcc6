"""The keywords of FlashInfer 0.7.8 and of TensorRT-LLM, spelled as they spell them."""

from types import SimpleNamespace

import blockjit
import plain
import pytest
import torch
from blockjit.compat import flashinfer, trtllm

NVFP4 = trtllm.QuantConfig(trtllm.QuantAlgo.NVFP4)


def test_flashinfers_quantize():
    x = torch.randn(10, 64).bfloat16()
    for g, keywords in [
        (512, {"global_scale": 512.0, "enable_pdl": True, "backend": "cute-dsl"}),
        (512, {"global_scale": torch.tensor([1 / 512]), "is_global_scale_inversed": True}),
        (1, {"batch_invariant": True, "nvfp4_4over6": None}),
    ]:
        ours = flashinfer.fp4_quantize(x, is_sf_swizzled_layout=False, **keywords)
        for actual, expected in zip(ours, plain.quantize_fp4(x, 16, g), strict=True):
            plain.assert_same(actual, expected)
    codes, _ = flashinfer.mxfp4_quantize(x, backend="auto", enable_pdl=None, batch_invariant=True)
    plain.assert_same(codes, plain.quantize_fp4(x, 32)[0])


def test_flashinfers_8x4_scales_and_out():
    codes, scales = plain.quantize_fp4(torch.randn(10, 96), 16, 512)
    values = flashinfer.e2m1_and_ufp8sf_scale_to_float(
        codes, plain.swizzle(scales, 8), 1 / 512, is_sf_8x4_layout=True
    )
    plain.assert_same(values, plain.fp4_values(codes, scales, 16, 1 / 512))
    out = torch.empty(128 * 8, dtype=torch.uint8)
    assert flashinfer.block_scale_interleave(scales, out=out) is out
    plain.assert_same(out, plain.swizzle(scales).flatten())
    with pytest.raises(blockjit.ArgumentError, match=r"out is torch.uint8 \[8\]"):
        flashinfer.block_scale_interleave(scales, out=out[:8])


def test_trtllms_ops():
    x = torch.randn(10, 64).bfloat16()
    codes, scales = trtllm.fp4_quantize(
        input=x, globalScale=None, sfVecSize=32, sfUseUE8M0=True, isSfSwizzledLayout=False
    )
    expected = plain.quantize_fp4(x, 32)
    plain.assert_same(scales, expected[1].flatten())
    tiles = plain.swizzle(expected[1])
    plain.assert_same(trtllm.block_scale_interleave_reverse(input=tiles)[:10, :2], expected[1])

    a, a_scales = plain.random_fp8(3, 64), torch.randint(120, 130, (3, 2), dtype=torch.uint8)
    out = trtllm.fp4_gemm(
        mat1=a,
        mat2=codes,
        mat1Scale=plain.swizzle(a_scales),
        mat2Scale=tiles,
        globalScale=torch.tensor([0.5]),
        fp4GemmType=1,
        out_dtype=torch.float32,
    )
    left = plain.fp8_values(a, (a_scales.float() - 127).exp2(), (1, 32))
    plain.assert_near(out, 0.5 * left @ plain.fp4_values(*expected, 32).double().T)
    with pytest.raises(TypeError, match="two names for one argument"):
        trtllm.fp4_quantize(x, 1.0, sf_vec_size=16, sfVecSize=16)


def test_trtllms_linear_on_one_rank():
    layer = trtllm.Linear(
        8,
        4,
        mapping=SimpleNamespace(tp_size=1),
        tensor_parallel_mode="row",
        weights_loading_config=SimpleNamespace(weight_mode="vanilla"),
        quant_config=NVFP4,
        use_custom_cublas_mm=True,
        skip_create_weights_in_init=True,
    )
    theirs, x = torch.nn.Linear(8, 4), torch.randn(3, 8)
    with pytest.raises(blockjit.ArgumentError, match="create_weights"):
        layer.load_weights([theirs.state_dict()])
    layer.quant_config = trtllm.QuantConfig(kv_cache_quant_algo="FP8")
    layer.create_weights()
    layer.load_weights([theirs.state_dict()], allow_partial_loading=False)
    out = layer(x, all_reduce_params=None, lora_params=None, layer_idx=3)
    plain.assert_same(out, theirs(x).detach())


def test_what_cannot_be_honoured_says_so():
    x, fused = torch.randn(4, 32), SimpleNamespace(weight_mode="fused_qkv_linear", fusion_op=1)
    layer = trtllm.Linear(32, 8)

    def configured(**keywords):
        return trtllm.Linear(32, 8, quant_config=trtllm.QuantConfig(NVFP4.quant_algo, **keywords))

    def built(**keywords):
        return trtllm.Linear(32, 8, quant_config=NVFP4, **keywords)

    for call, keyword, value in [
        (lambda **given: flashinfer.fp4_quantize(x, 1.0, **given), "nvfp4_4over6", object()),
        (built, "mapping", SimpleNamespace(tp_size=2)),
        (built, "override_tp_sharding", (0, 4)),
        (built, "weights_loading_config", fused),
        (built, "lora", object()),
        (built, "force_dynamic_quantization", True),
        (built, "nvfp4_allowed_backends", ["marlin"]),
        (configured, "group_size", 32),
        (configured, "pre_quant_scale", True),
        (lambda **given: layer.load_weights([{}], **given), "allow_partial_loading", True),
        (lambda **given: layer(x, **given), "all_reduce_params", fused),
    ]:
        with pytest.raises(blockjit.ArgumentError, match=f"cannot honour {keyword}="):
            call(**{keyword: value})
