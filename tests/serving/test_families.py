"""Each family of checkpoint and each kind of model in vLLM, against transformers on its values."""

import plain
import pytest
import torch
from engines import check, check_stored, converted, only_in_full, served
from stored_models import StoredModel, in_blocks
from test_load_families import (
    COMPRESSED_ROWS,
    FAMILIES,
    MODELOPT_FP8,
    MODELOPT_NVFP4,
    beside,
    by_row,
    in_mixed_precision,
    modelopt_nvfp4,
    one_scale,
    quark_mxfp4,
)

pytestmark = only_in_full


def mxfp8(name, weight):
    exponents = (weight.unflatten(1, (-1, 32)).abs().amax(-1) / 448).log2().ceil()
    spread = exponents.exp2().repeat_interleave(32, 1)
    codes = (weight / spread).to(plain.E4M3)
    return beside(name, weight=codes, weight_scale=(exponents + 127).byte()), codes.float() * spread


ALL_FAMILIES = FAMILIES | {
    "deepseek": (in_blocks, {"quant_method": "fp8", "weight_block_size": [128, 128]}),
    "compressed_rows": (by_row, COMPRESSED_ROWS),
    "modelopt_fp8": (one_scale("weight_scale"), MODELOPT_FP8),
    "modelopt_nvfp4": (modelopt_nvfp4, MODELOPT_NVFP4),
    "modelopt_mxfp8": (mxfp8, MODELOPT_FP8 | {"quant_algo": "MXFP8", "group_size": 32}),
    "modelopt_mxfp4": (quark_mxfp4, MODELOPT_FP8 | {"quant_algo": "MXFP4", "group_size": 32}),
}


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_each_part_of_a_fused_layer_keeps_its_own_scales(tmp_path, family):
    """q, k and v have 192, 64 and 64 rows, so blocks of 128 do not line up."""
    encode, scheme = ALL_FAMILIES[family]
    stored = StoredModel(tmp_path, "qwen3_moe", heads=3, num_key_value_heads=1, mlp_only_layers=[0])
    stored.quantize(encode).scheme = scheme
    if family == "comfy_fp8":
        stored.tensors["scaled_fp8"] = torch.zeros(2).to(plain.E4M3)
    assert len(check_stored(stored)) == 7


# Each kind's number of quantized layers, as vLLM fuses them, and the changes that vLLM needs.
KINDS = {
    "qwen2": (8, {}),  # It has biases.
    "phi3": (8, {}),  # It is stored fused.
    "falcon": (4, {}),
    "gpt2": (8, {}),  # It is stored transposed.
    "mixtral": (6, {}),
    "granitemoe": (6, {}),
    "gpt_oss": (6, {}),
    "llama4_text": (10, {}),  # vLLM reorders the rows of q and k.
    "deepseek_v3": (
        13,
        {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "kv_lora_rank": 512},
    ),
}


@pytest.mark.parametrize("to", ["fp8", "nvfp4", "mxfp4"])
@pytest.mark.parametrize("kind", KINDS)
def test_converted_models(tmp_path, kind, to):
    count, changes = KINDS[kind]
    folder, expected = converted(tmp_path, kind, to, **changes)
    if kind == "deepseek_v3":
        # vLLM's own result for this small model is 7% away from transformers'.
        expected, _ = served(tmp_path / "values", quantization=None)
    layers = check(folder, expected)
    # In gpt-oss's own layout, only the experts are quantized.
    assert len(layers) == (2 if (kind, to) == ("gpt_oss", "mxfp4") else count)


def test_layers_whose_parts_differ_in_format_or_are_not_quantized(tmp_path):
    stored = StoredModel(tmp_path, "qwen2")
    in_mixed_precision(stored, "v_proj.weight")
    assert check_stored(stored) == [f"model.layers.{i}.self_attn.qkv_proj" for i in (0, 1)]


@pytest.mark.parametrize(("skip", "count"), [("*.experts.1.*", 6), ("*.1.mlp.experts.*", 5)])
def test_experts_that_are_left_unquantized(tmp_path, skip, count):
    assert len(check(*converted(tmp_path, "qwen3_moe", "nvfp4", skip))) == count


def test_a_quantized_embedding_and_head_are_dequantized(tmp_path):
    stored = StoredModel(tmp_path, "qwen2").quantize(endings=("lm_head.weight", "tokens.weight"))
    assert check_stored(stored.quantize()) != []
