"""`load_model` on each family of checkpoint, against transformers on the dequantized values."""

import json

import plain
import pytest
import torch
from stored_models import StoredModel, fp8, in_blocks, logits, nvfp4

MODELOPT_FP8 = {"quant_method": "modelopt", "quant_algo": "FP8"}
MODELOPT_NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16}
FP8_ROWS = {"num_bits": 8, "type": "float", "strategy": "channel"}
COMPRESSED_ROWS = {"quant_method": "compressed-tensors", "format": "float-quantized"} | {
    "config_groups": {"group_0": {"targets": ["Linear"], "weights": FP8_ROWS}}
}
STACKS = ("experts.gate_up_proj", "experts.down_proj")


def beside(name, **tensors):
    layer = name.removesuffix("weight")
    return {layer + suffix: each for suffix, each in tensors.items()}


def one_scale(scale_name, **more):
    def encode(name, weight):
        codes, scale, values = fp8(weight)
        return beside(name, weight=codes, **{scale_name: scale.squeeze()}, **more), values

    return encode


def by_row(name, weight):
    codes, scales, values = fp8(weight, 1)
    return beside(name, weight=codes, weight_scale=scales), values


def modelopt_nvfp4(name, weight):
    codes, scales, decode, values = nvfp4(weight)
    return beside(name, weight=codes, weight_scale=scales, weight_scale_2=decode), values


def swapped_and_swizzled(**more):
    def encode(name, weight):
        codes, scales, decode, values = nvfp4(weight)
        tiles = plain.swizzle(scales.view(torch.uint8)).view(plain.E4M3)
        stored = {"weight": codes << 4 | codes >> 4, "weight_scale": tiles}
        return beside(name, **stored, weight_scale_2=decode, **more), values

    return encode


def quark_mxfp4(name, weight):
    codes, scales = plain.quantize_fp4(weight, 32)
    return beside(name, weight=codes, weight_scale=scales), plain.fp4_values(codes, scales, 32)


def quark(**weight):
    export = {"pack_method": "reorder", "weight_format": "real_quantized"}
    return {"quant_method": "quark", "global_quant_config": {"weight": weight}, "export": export}


COMFY_MARKER = torch.tensor(list(json.dumps({"format": "nvfp4"}).encode()), dtype=torch.uint8)
FAMILIES = {
    "comfy_nvfp4": (swapped_and_swizzled(comfy_quant=COMFY_MARKER), None),
    "comfy_fp8": (one_scale("scale_weight", scale_input=torch.ones(())), None),
    "mistral": (one_scale("qscale_weight", qscale_act=torch.tensor(0.02)), None),
    "quark_fp8": (one_scale("weight_scale"), quark(dtype="fp8_e4m3", qscheme="per_tensor")),
    "quark_mxfp4": (
        quark_mxfp4,
        quark(dtype="fp4", qscheme="per_group", group_size=32, scale_format="e8m0"),
    ),
    "modelopt_swizzled": (
        swapped_and_swizzled(),
        MODELOPT_NVFP4
        | {"checkpoint_weight_scale_layout": "swizzled", "swap_weight_nibbles": True},
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_dense_layers(tmp_path, family):
    encode, scheme = FAMILIES[family]
    stored = StoredModel(tmp_path, "qwen2").quantize(encode)
    stored.scheme = scheme
    if family == "comfy_fp8":
        stored.tensors["scaled_fp8"] = torch.zeros(2).to(plain.E4M3)
    assert len(stored.check()) == 14


def in_mixed_precision(stored, in_nvfp4):
    """Quantizes q to FP8, and the weights with that ending to NVFP4. Returns the layers' names."""
    layers = {}
    for ending, encode, entry in [
        ("q_proj.weight", one_scale("weight_scale"), {"quant_algo": "FP8"}),
        (in_nvfp4, modelopt_nvfp4, {"quant_algo": "NVFP4", "group_size": 16}),
    ]:
        stored.quantize(encode, ending)
        layers |= {name[:-7]: entry for name in stored.values if name.endswith(ending)}
    stored.scheme = MODELOPT_FP8 | {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
    return layers


def test_mixed_precision(tmp_path):
    stored = StoredModel(tmp_path)
    layers = in_mixed_precision(stored, "up_proj.weight")
    assert sorted(stored.check()) == sorted(layers)


def test_blocks_that_start_anew_in_each_slice_of_qkv(tmp_path):
    def in_slices(name, weight):
        slices = [fp8(rows, 128, 128) for rows in weight.chunk(2)]
        codes, scales, values = map(torch.cat, zip(*slices, strict=True))
        return {name: codes, f"{name}_scale_inv": scales}, values

    stored = StoredModel(tmp_path, "phi3", attention_projection_layout="fused_qkv", v_head_dim=64)
    assert len(stored.quantize(in_slices, "qkv_proj.weight").check()) == 2


def test_granites_stacks(tmp_path):
    stored = StoredModel(tmp_path, "granitemoe").quantize(by_row, "_linear.weight")
    stored.scheme = COMPRESSED_ROWS
    assert stored.check() == [f"model.layers.{i}.block_sparse_moe.experts" for i in (0, 1)]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_qwen3_vls_stacks_in_either_order_though_one_is_square(tmp_path, is_transposed):
    stored = StoredModel(tmp_path, "qwen3_vl_moe")
    reference = stored.reference()
    for name, stack in reference.state_dict().items():
        if name.endswith(STACKS):
            codes, scales, values = fp8(stack.mT if is_transposed else stack, 32, 32)
            stack.copy_(values.mT if is_transposed else values)
            stored.tensors |= {name: codes, f"{name}_scale_inv": scales}
    stored.scheme = {"quant_method": "fp8", "weight_block_size": [32, 32]}
    assert len(stored.check(reference)) == 2


def llama4_fp8(name, stack):
    codes, scale, values = fp8(stack.flatten(0, 1))
    return {name: codes.view(stack.shape), f"{name}_weight_scale": scale}, values.view(stack.shape)


def llama4_nvfp4(name, stack):
    codes, scales, decode, values = nvfp4(stack.mT)
    stored = {name: codes.mT, f"{name}_weight_scale": scales.mT, f"{name}_weight_scale_2": decode}
    return stored, values.mT


def llama4_unstacked(name, stack):
    owner, _, own = name.rpartition(".")
    layers, tensors, values = (
        ["gate", "up"] if own == "gate_up_proj" else ["down"],
        {},
        stack.clone(),
    )
    for expert, matrix in enumerate(values):
        for layer, part in zip(layers, matrix.T.chunk(len(layers)), strict=True):
            stored, exact = by_row(f"{owner}.{expert}.{layer}_proj.weight", part)
            tensors |= stored
            part.copy_(exact)
    return tensors, values


@pytest.mark.parametrize(
    ("encode", "scheme"),
    [
        (llama4_fp8, MODELOPT_FP8),
        (llama4_nvfp4, MODELOPT_NVFP4),
        (llama4_unstacked, COMPRESSED_ROWS),
    ],
)
def test_llama4s_experts(tmp_path, encode, scheme):
    stored = StoredModel(tmp_path, "llama4_text").quantize(encode, STACKS)
    stored.scheme = scheme
    assert stored.check() == [f"model.layers.{i}.feed_forward.experts" for i in (0, 1)]


@pytest.mark.parametrize("encode", [in_blocks, one_scale("weight_scale_inv"), modelopt_nvfp4])
def test_separate_experts_whose_gate_and_up_meet_inside_a_block(tmp_path, encode):
    stored = StoredModel(tmp_path, "qwen3_moe", moe_intermediate_size=160)
    stored.quantize(encode, tuple(f"{name}_proj.weight" for name in ("gate", "up", "down")))
    stored.scheme = MODELOPT_NVFP4 if encode is modelopt_nvfp4 else stored.scheme
    assert len(stored.check()) == 2


@pytest.mark.parametrize("encode", [in_blocks, modelopt_nvfp4])
def test_a_state_dict_with_a_list_of_experts_still_loads(tmp_path, monkeypatch, encode):
    """The first release saved each expert's own layers, as the one-at-a-time list does today."""
    stored = StoredModel(tmp_path, "qwen3_moe", moe_intermediate_size=160)
    stored.quantize(encode, tuple(f"{name}_proj.weight" for name in ("gate", "up", "down")))
    stored.scheme = MODELOPT_NVFP4 if encode is modelopt_nvfp4 else stored.scheme
    model = stored.load()
    expected = {name: each.clone() for name, each in model.state_dict().items()}
    model.load_state_dict({name: torch.zeros_like(each) for name, each in expected.items()})

    monkeypatch.setattr("blockjit.nn._replacements._as_one_kernel", lambda *_: None)
    released = stored.load().state_dict()
    for key in ("gate_up.0.weight", "gate_up.1.scales", "down.weight"):
        assert f"model.layers.0.mlp.experts.3.{key}" in released
    model.load_state_dict(released)
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("activation", "gate"), [("gelu", "gelu"), ("gelu_pytorch_tanh", "gelu_tanh"), ("relu", None)]
)
def test_experts_have_the_models_own_gate_or_else_run_one_at_a_time(tmp_path, activation, gate):
    stored = StoredModel(tmp_path, "qwen3_moe", hidden_act=activation).quantize()
    stored.check()
    assert getattr(stored.load().model.layers[0].mlp.experts, "gate", None) == gate


def test_experts_of_which_some_layers_are_left_alone(tmp_path):
    stored = StoredModel(tmp_path, "qwen3_moe")
    stored.quantize(in_blocks, ("gate_proj.weight", "experts.1.down_proj.weight"))
    assert len(stored.check()) == 2 * (4 + 1)


@pytest.mark.parametrize("name", ["input_scale", "activation_scale"])
def test_quantize_input_uses_a_stored_fp8_scale(tmp_path, name):
    scale = torch.tensor(2.0**-8)  # Inputs saturate at 1.75.
    weights = "weight_scale" if name == "input_scale" else "weight_scale_inv"
    stored = StoredModel(tmp_path, num_hidden_layers=1)
    stored.quantize(one_scale(weights, **{name: scale}), "v_proj.weight")
    stored.scheme = {"quant_method": "fp8", "activation_scheme": "static"}
    reference = stored.reference()
    reference.model.layers[0].self_attn.v_proj.register_forward_pre_hook(
        lambda _, x: (x[0] / scale).clamp(-448, 448).to(plain.E4M3).float() * scale
    )
    plain.assert_near(logits(stored.load(quantize_input=True)), logits(reference))
