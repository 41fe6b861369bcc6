"""Checkpoints that each family's own library makes, and our output read back by them."""

import pytest
import torch
from command import convert
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization import (
    QuantizationConfig,
    apply_quantization_config,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor
from safetensors.torch import load_file, save_file
from small_models import loader_of, small_model
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
UP = "model.layers.0.mlp.up_proj"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCKJIT_CACHE_DIR", str(tmp_path / "cache"))
    torch.manual_seed(1)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert torch.equal(actual.view(torch.uint8), expected.contiguous().view(torch.uint8))


def assert_dequantizes_to(folder, tensors, name, product, *options):
    save_file(tensors, folder / "model.safetensors")
    for to, dtype in TYPES.items():
        if product.to(dtype).isinf().any():
            with pytest.raises(RuntimeError, match="too large for f16"):
                convert(folder / "model.safetensors", folder / to, to, *options)
            continue
        convert(folder / "model.safetensors", folder / to, to, *options)
        plain = load_file(folder / to / "model.safetensors")
        assert list(plain) == [name]
        assert_same_bits(plain[name], product.to(dtype))


def spread(scales, shape, block):
    rows = scales.float().repeat_interleave(block[0], -2)[..., : shape[-2], :]
    return rows.repeat_interleave(block[1], -1)[..., : shape[-1]]


def load(folder, kind="llama"):
    model, loading = loader_of(kind).from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values()), loading
    return model


@pytest.mark.parametrize(
    ("shape", "block", "scale_type"),
    [
        ((4, 4), 2, torch.float32),
        ((576, 7168), 128, torch.float32),
        ((3, 130, 200), 128, torch.bfloat16),
        ((130, 200), 128, torch.float16),
        ((130, 200), 32, torch.float8_e8m0fnu),
    ],
)
def test_fp8_blocks_are_one_product_and_one_cast(tmp_path, shape, block, scale_type):
    codes = (torch.randn(shape) * 60).to(torch.float8_e4m3fn)
    grid = (*shape[:-2], -(-shape[-2] // block), -(-shape[-1] // block))
    scales = torch.exp2(torch.randn(grid) * 4).to(scale_type)
    tensors = {"x.weight": codes, "x.weight_scale_inv": scales}
    product = codes.float() * spread(scales, shape, (block, block))
    assert_dequantizes_to(tmp_path, tensors, "x.weight", product, "--block-size", str(block))


def test_modelopt_nvfp4(tmp_path):
    weight, scale, scale_2 = NVFP4QTensor.quantize(torch.randn(72, 160), 16)
    tensors = {
        "x.weight": weight._quantized_data,
        "x.weight_scale": scale,
        "x.weight_scale_2": scale_2,
        "x.input_scale": torch.tensor(0.01),
    }
    product = weight.dequantize(scale=scale, double_scale=scale_2, block_sizes={-1: 16})
    # ModelOpt decodes the code for -0 as 0.
    codes = unpack_fp4_from_uint8(weight._quantized_data, 72, 160, torch.float32)
    assert_dequantizes_to(tmp_path, tensors, "x.weight", product.copysign(codes))


def test_modelopt_fp8(tmp_path):
    weight, scale = FP8QTensor.quantize(torch.randn(72, 160))
    tensors = {"x.weight": weight._quantized_data, "x.weight_scale": scale}
    assert_dequantizes_to(tmp_path, tensors, "x.weight", weight.dequantize(scale=scale))


def test_gpt_oss_is_as_transformers_unpacks_it(tmp_path):
    blocks = torch.randint(256, (3, 40, 5, 16), dtype=torch.uint8)
    scales = torch.randint(110, 135, (3, 40, 5), dtype=torch.uint8)
    tensors = {"experts.down_proj_blocks": blocks, "experts.down_proj_scales": scales}
    product = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    assert_dequantizes_to(tmp_path, tensors, "experts.down_proj", product)


def calibrate(module, block):
    weight = module.weight.detach().float()
    blocks = weight.view(weight.shape[0] // block[0], block[0], -1, block[1])
    global_scale = None
    if hasattr(module, "weight_global_scale"):
        global_scale = generate_gparam(weight.min(), weight.max())
        module.weight_global_scale.data.copy_(global_scale)
    scale, _ = calculate_qparams(
        blocks.amin((1, 3)), blocks.amax((1, 3)), module.quantization_scheme.weights, global_scale
    )
    module.weight_scale.data.copy_(scale.view(module.weight_scale.shape))


@pytest.mark.parametrize(
    ("preset", "block"),
    [
        ("FP8", (384, 128)),
        ("FP8_DYNAMIC", (1, 128)),
        ("FP8_BLOCK", (128, 128)),
        ("NVFP4A16", (1, 16)),
        ("MXFP4A16", (1, 32)),
    ],
)
def test_a_compressed_tensors_model_converts_and_loads(tmp_path, preset, block):
    model = small_model()
    original = model.get_submodule(UP).weight.detach().float()
    scheme = preset_name_to_scheme(preset, [UP])
    apply_quantization_config(model, QuantizationConfig(config_groups={"group_0": scheme}))
    calibrate(model.get_submodule(UP), block)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path / "src")
    compressor.update_config(tmp_path / "src")

    stored = load_file(tmp_path / "src/model.safetensors")
    scales = stored[f"{UP}.weight_scale"]
    scales = torch.exp2(scales - 127.0) if scales.dtype == torch.uint8 else scales.float()
    scales = scales / stored.get(f"{UP}.weight_global_scale", 1)
    if f"{UP}.weight" in stored:
        codes = stored[f"{UP}.weight"].float()
    else:
        codes = unpack_fp4_from_uint8(stored[f"{UP}.weight_packed"], 384, 128, torch.float32)
    product = codes * spread(scales.view(384 // block[0], -1), codes.shape, block)
    assert (product - original).norm() < 0.2 * original.norm()

    for to in ["f32", "bf16"]:
        convert(tmp_path / "src", tmp_path / to, to)
        weight = load(tmp_path / to).get_submodule(UP).weight.detach()
        assert_same_bits(weight, product.to(TYPES[to]))


@pytest.mark.parametrize(
    ("kind", "to", "skip"),
    [
        ("llama", "fp8", "*.1.self_attn.o_proj"),
        ("llama", "nvfp4", "*.1.self_attn.o_proj"),
        ("llama", "mxfp4", "*.1.self_attn.o_proj"),
        ("qwen3_moe", "fp8", None),
        ("qwen3_moe", "mxfp4", None),
        ("gpt_oss", "fp8", "*.experts"),
        ("llama4_text", "fp8", "*.experts"),
        ("llava", "nvfp4", "*.down_proj"),
        ("bert", "nvfp4", None),
    ],
)
def test_transformers_loads_our_output_directly_and_once_it_is_bf16(tmp_path, kind, to, skip):
    model = small_model(kind)
    model.save_pretrained(tmp_path / "src", max_shard_size="300kB")
    report = convert(tmp_path / "src", tmp_path / to, to, *(["--skip", skip] if skip else []))
    assert not report["warnings"]
    convert(tmp_path / to, tmp_path / "bf16", "bf16")

    tokens = torch.arange(3, 40)[None]
    with torch.no_grad():
        plain, ours, theirs = (
            each(input_ids=tokens).logits.float()
            for each in [model, load(tmp_path / "bf16", kind), load(tmp_path / to, kind)]
        )
    assert 0 < (ours - plain).norm() < 0.35 * plain.norm()
    # compressed-tensors dequantizes in bf16, so the logits are close and not equal.
    assert (theirs - ours).norm() < 0.4 * (plain - ours).norm()
