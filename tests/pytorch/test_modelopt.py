"""Whole models that ModelOpt's own exporter writes dequantize to the weights that it was given."""

import copy
import json
from unittest import mock

import modelopt.torch.quantization as mtq
import pytest
import torch
from command import convert
from modelopt.torch.export import diffusers_utils, unified_export_hf
from safetensors.torch import load_file, save_file
from small_models import small_model

# Relative errors that rounding stays under. A misplaced scale or nibble gives far more.
FP8_ERROR = 0.04
FP4_ERROR = 0.2


def uneven_model(kind):
    """Its rows and columns have unlike sizes, so that a misplaced scale shows."""
    torch.manual_seed(1)
    model = small_model(kind).requires_grad_(False)
    for weight in model.parameters():
        if weight.dim() >= 2:
            weight *= 8 ** torch.rand(*weight.shape[:-1], 1) * 8 ** torch.rand(weight.shape[-1])
    return model


def export(model, recipe, folder):
    """Returns the tensors that the model had, under the names that it saves them by."""
    model.save_pretrained(folder / "plain")
    model.config.architectures = [type(model).__name__]
    mtq.quantize(model, recipe, lambda each: each(torch.arange(3, 30)[None]))
    # This step only makes fused layers share their scales, and needs a GPU for FP4.
    with mock.patch.object(unified_export_hf, "requantize_resmooth_fused_llm_layers"):
        unified_export_hf.export_hf_checkpoint(model, torch.bfloat16, folder / "src")
    return load_file(folder / "plain/model.safetensors")


def assert_dequantizes_to(folder, plain, limit):
    """Returns the formats that were read."""
    report = convert(folder / "src", folder / "dst", "f32")
    restored = load_file(folder / "dst/model.safetensors")
    assert restored.keys() == plain.keys()
    for name, weight in plain.items():
        assert restored[name].shape == weight.shape, name
        assert (restored[name] - weight).norm() <= limit * weight.float().norm(), name
    assert "quantization_config" not in json.loads((folder / "dst/config.json").read_text())
    assert not (folder / "dst/hf_quant_config.json").exists()
    return {layer["from"] for layer in report["layers"]}


@pytest.mark.parametrize(
    ("kind", "recipe", "stored"),
    [
        ("llama4_text", "FP8_DEFAULT_CFG", "e4m3:tensor"),
        ("llama4_text", "NVFP4_DEFAULT_CFG", "nvfp4"),
        ("gpt_oss", "FP8_DEFAULT_CFG", "e4m3:tensor"),
        ("gpt_oss", "NVFP4_DEFAULT_CFG", "nvfp4"),
        ("llama", "FP8_PER_CHANNEL_PER_TOKEN_CFG", "e4m3:row"),
        ("llama", "FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG", "e4m3:128x128"),
        ("llama", "MXFP8_DEFAULT_CFG", "mxfp8"),
        ("llama", "MXFP4_DEFAULT_CFG", "mxfp4"),
    ],
)
def test_each_recipe_is_read(tmp_path, kind, recipe, stored):
    plain = export(uneven_model(kind), getattr(mtq, recipe), tmp_path)
    limit = FP4_ERROR if stored.endswith("fp4") else FP8_ERROR
    assert stored in assert_dequantizes_to(tmp_path, plain, limit)


def test_mixed_precision_is_read_layer_by_layer(tmp_path):
    recipe = copy.deepcopy(mtq.NVFP4_DEFAULT_CFG)
    recipe["quant_cfg"] += [
        {"quantizer_name": f"*self_attn.*_proj.{name}_quantizer", "cfg": {"num_bits": (4, 3)}}
        for name in ("weight", "input")
    ]
    plain = export(uneven_model("llama"), recipe, tmp_path)
    assert "MIXED_PRECISION" in (tmp_path / "src/hf_quant_config.json").read_text()
    assert assert_dequantizes_to(tmp_path, plain, FP4_ERROR) == {"e4m3:tensor", "nvfp4"}


def test_swizzled_scales_are_refused_until_the_config_says_so(tmp_path):
    plain = export(uneven_model("llama"), mtq.NVFP4_DEFAULT_CFG, tmp_path)
    file, config_file = tmp_path / "src/model.safetensors", tmp_path / "src/config.json"
    config = json.loads(config_file.read_text())
    # A single-file export has this in its header, whether or not it is swizzled.
    header = {"quantization_config": json.dumps(config["quantization_config"])}
    save_file(diffusers_utils.swizzle_nvfp4_scales(load_file(file)), file, header)
    with pytest.raises(RuntimeError, match="fits both row-major and swizzled"):
        convert(tmp_path / "src", tmp_path / "dst", "f32")

    config["quantization_config"]["checkpoint_weight_scale_layout"] = "swizzled"
    config_file.write_text(json.dumps(config))
    assert assert_dequantizes_to(tmp_path, plain, FP4_ERROR) == {"nvfp4"}
