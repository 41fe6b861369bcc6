"""`load_model` gives the whole of a checkpoint's model, or names the tensor that stops it."""

import ctypes
import json
import re

import blockjit
import plain
import pytest
import torch
import transformers
from blockjit import nn, ops
from blockjit._formats import parse
from blockjit.nn._reads import read_by_other_modules
from blockjit.nn._values import write_values
from safetensors.torch import save_file
from small_models import small_model
from stored_models import TOKENS, StoredModel, in_blocks, logits

ATTENTION = "model.layers.0.self_attn"
EXPERTS = "model.layers.0.mlp.experts"


def layer(name, n=128, k=128):
    return in_blocks(f"{name}.weight", torch.randn(n, k))[0]


def assert_refused(stored, words, removed=(), added=None):
    whole = stored.tensors
    kept = {name: each for name, each in whole.items() if not name.startswith(removed)}
    stored.tensors = kept | (added or {})
    with pytest.raises(blockjit.Error, match=re.escape(words)):
        stored.load()
    stored.tensors = whole


def test_a_parameter_that_the_file_lacks_or_mistypes_is_named(tmp_path):
    stored = StoredModel(tmp_path, "qwen2").quantize()
    norm = "model.norm.weight"
    assert_refused(stored, f"lacks {ATTENTION}.v_proj.bias", f"{ATTENTION}.v_proj.bias")
    assert_refused(stored, f"lacks {ATTENTION}.o_proj.weight", f"{ATTENTION}.o_proj.")
    assert_refused(stored, f"lacks {norm}", norm)
    assert_refused(stored, f"{norm} is [64]", added={norm: torch.ones(64)})
    assert_refused(stored, f"{norm} is I32", added={norm: torch.ones(128, dtype=torch.int32)})
    assert_refused(stored, f"both {norm} and norm.weight", added={"norm.weight": torch.ones(128)})


def test_codes_and_scales_that_the_model_has_no_place_for_are_named(tmp_path):
    stored = StoredModel(tmp_path).quantize()
    extra = "model.layers.2.mlp.up_proj"
    assert_refused(stored, f"{extra} is a quantized layer that", added=layer(extra))
    for name in (f"{ATTENTION}.q_proj.smoothing", "model.norm.channel_scale"):
        assert_refused(stored, name, added={name: torch.ones(128)})


@pytest.mark.parametrize("endings", [("_proj.weight",), ("q_proj.weight",)])
def test_an_expert_that_is_missing_or_extra_is_named(tmp_path, endings):
    stored = StoredModel(tmp_path, "qwen3_moe").quantize(endings=endings)
    for name in (f"{EXPERTS}.1.up_proj.", f"{EXPERTS}.3.down_proj."):
        assert_refused(stored, f"lacks {name}weight", name)
    fifth = f"{EXPERTS}.4.down_proj"
    assert_refused(stored, f"{fifth}.weight, but the model has 4", added=layer(fifth))


def test_a_tensor_that_the_model_lacks_is_never_applied(tmp_path):
    stored = StoredModel(tmp_path).quantize()
    stored.tensors[f"{ATTENTION}.o_proj.bias"] = torch.ones(128)
    stored.tensors["model.vision.blocks.0.layer_scale"] = torch.ones(128)
    for name in ("k_scale", "v_proj.v_scale", "q_proj.input_scale"):
        stored.tensors[f"{ATTENTION}.{name}"] = torch.tensor(0.01)
    assert len(stored.check()) == 14


def test_the_default_class_is_one_that_holds_every_quantized_layer(tmp_path):
    stored = StoredModel(tmp_path, "llama4").quantize(endings="shared_expert.up_proj.weight")
    assert type(nn.load_model(stored.write())) is transformers.Llama4ForCausalLM
    model = nn.load_model(stored.quantize(endings="projector.linear_1.weight").write())
    assert isinstance(model.multi_modal_projector.linear_1, nn.Linear)
    plain.assert_near(logits(model), logits(stored.reference()))
    with pytest.raises(blockjit.Error, match="linear_1 is a quantized layer that the model"):
        nn.load_model(tmp_path, model_class=transformers.AutoModelForCausalLM)


def test_deepseek_v3s_prediction_layer_is_left_out_as_its_class_says(tmp_path):
    stored = StoredModel(tmp_path, "deepseek_v3").quantize()
    last = {name: each for name, each in stored.tensors.items() if ".layers.1." in name}
    assert any(".experts.3." in name and each.dtype == plain.E4M3 for name, each in last.items())
    stored.tensors |= {name.replace("layers.1.", "layers.61."): each for name, each in last.items()}
    stored.tensors |= layer("model.layers.61.eh_proj", 128, 256)
    assert not any(".61." in name for name in stored.check())
    assert_refused(stored, "model.layers.60.eh_proj", added=layer("model.layers.60.eh_proj"))


@pytest.mark.parametrize(
    ("kind", "endings", "stays_quantized", "dequantized"),
    [
        ("deepseek_v32", ("_proj.weight", "wk.weight"), "indexer.wk", "indexer.weights_proj"),
        ("mamba", ("_proj.weight",), "in_proj", "dt_proj"),
        ("qwen2", ("_proj.weight", "embed_tokens.weight"), "q_proj", "embed_tokens"),
        ("falcon", ("dense.weight", "word_embeddings.weight"), "dense", "word_embeddings"),
    ],
)
def test_a_weight_that_the_model_reads_is_dequantized(
    tmp_path, kind, endings, stays_quantized, dequantized
):
    names = StoredModel(tmp_path, kind).quantize(endings=endings).check()
    assert not any(name.endswith(dequantized) for name in names)
    assert any(name.endswith(stays_quantized) for name in names)


def test_stacks_that_the_class_keeps_in_f32_are_dequantized_in_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.Llama4ForCausalLM, "_keep_in_fp32_modules_strict", ["experts"])
    stored = StoredModel(tmp_path, "llama4_text")
    assert stored.quantize(endings=("experts.gate_up_proj", "experts.down_proj")).check() == []


def test_a_weight_that_the_class_keeps_in_f32_is_dequantized_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.LlamaForCausalLM, "_keep_in_fp32_modules_strict", ["o_proj"])
    stored = StoredModel(tmp_path).quantize()
    weight = stored.load(dtype=torch.bfloat16).get_parameter(f"{ATTENTION}.o_proj.weight")
    plain.assert_same(weight, stored.values[f"{ATTENTION}.o_proj.weight"])


@pytest.mark.parametrize(
    ("format", "given"),
    [
        *(
            (format, None)
            for format in ("e4m3:128x128", "e4m3:row", "e4m3:tensor", "mxfp8", "mxfp4")
        ),
        ("nvfp4", "decode_scale"),
        ("nvfp4", "encode_scale"),
    ],
)
def test_loading_dequantizes_to_the_kernels_bits(format, given):
    weight = torch.randn(300, 1056) * (8 * torch.rand(300, 1)).exp2()
    codes, scales = ops.quantize(weight, format, encode_scale=given and 1.7)
    global_scale = {given: torch.tensor(1.7)} if given else {}
    for dtype in (torch.float32, torch.bfloat16):
        out = torch.empty(weight.shape, dtype=dtype)
        write_values({"codes": codes, "scales": scales} | global_scale, parse(format), out)
        plain.assert_same(out, ops.dequantize(codes, scales, format, dtype=dtype, **global_scale))


def test_a_tied_head_may_be_the_only_copy_and_quantized(tmp_path):
    stored, embedding = StoredModel(tmp_path), "model.embed_tokens.weight"
    head, stored.values[embedding] = in_blocks("lm_head.weight", stored.tensors.pop(embedding))
    stored.tensors |= head
    model = stored.load()
    assert model.lm_head.weight is model.get_parameter(embedding)
    plain.assert_near(logits(model), logits(stored.reference()))


def norm_of(layer):
    return layer.weight.norm()


class Reader(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("called", "direct", "aliased", "passed", "by_name", "device", "initialized"):
            self.add_module(name, torch.nn.Linear(1, 1))
        self.looped, self.indexed = (
            torch.nn.ModuleList(torch.nn.Linear(1, 1) for _ in range(2)) for _ in range(2)
        )
        self.initialized.weight.data.zero_()

    def forward(self, x):
        alias = self.aliased
        x = self.called(x.to(self.device.weight.device)).to(self.direct.weight.dtype)
        x = x * alias.weight + norm_of(self.passed) + getattr(self.by_name, "weight", 0)
        return x + self.indexed[1].weight + sum(each.weight for each in self.looped)


def test_reads_are_found_however_the_code_reaches_a_layer():
    model = torch.nn.Sequential(Reader())
    weights = {name for name, _ in model.named_parameters() if name.endswith("weight")}
    unread = {f"0.{name}.weight" for name in ("called", "device", "initialized", "indexed.0")}
    assert read_by_other_modules(model, weights) == weights - unread


def test_a_weight_that_overflows_f16_is_named(tmp_path):
    stored = StoredModel(tmp_path, "deepseek_v3").quantize(endings=("q_a_proj.weight",))
    norm, expert = "model.norm.weight", "model.layers.1.mlp.experts.0.down_proj.weight"
    stored.tensors[norm][0] = -torch.inf
    assert stored.load(dtype="float16").get_parameter(norm)[0] == -torch.inf
    for name, named in [(norm, norm), (expert, "experts.down_proj")]:
        stored.tensors[name][1] = 1e5
        with pytest.raises(blockjit.Error, match=f"{named} overflows float16"):
            stored.load(dtype=torch.float16)


def test_one_save_is_loaded_whole_where_the_folder_has_two(tmp_path):
    stored, older = StoredModel(tmp_path).quantize(), StoredModel(tmp_path / "older").quantize()
    shard = "model-00001-of-00001.safetensors"
    save_file(older.tensors, tmp_path / shard, {"format": "pt"})
    index = {"metadata": {}, "weight_map": dict.fromkeys(older.tensors, shard)}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert len(stored.check()) == 14


def test_an_adapter_that_transformers_would_apply_is_not_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr("blockjit.nn._transformers.is_peft_available", lambda: True)
    stored = StoredModel(tmp_path).quantize()
    (tmp_path / "adapter_config.json").write_text("{}")
    assert_refused(stored, "has an adapter_config.json")


def test_the_model_keeps_its_folders_name_and_generation_config(tmp_path):
    stored = StoredModel(tmp_path).quantize()
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [5, 7]}')
    model = stored.load()
    assert (model.name_or_path, model.generation_config.eos_token_id) == (str(tmp_path), [5, 7])


def test_gradients_reach_the_first_layer_through_quantized_experts(tmp_path):
    stored, gradients = StoredModel(tmp_path, "qwen3_moe").quantize(), []
    for model in (stored.load(), stored.reference()):
        first = model.model.layers[0].input_layernorm.weight.requires_grad_()
        model(input_ids=TOKENS, labels=TOKENS).loss.backward()
        gradients.append(first.grad)
    plain.assert_near(*gradients)


def resident_bytes(field):
    with open("/proc/self/status") as status:
        return int(re.search(rf"{field}:\s*(\d+) kB", status.read())[1]) << 10


def peak_growth(load):
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory would hide the growth.
    with open("/proc/self/clear_refs", "w") as references:
        references.write("5")  # Resets the peak.
    before = resident_bytes("VmRSS")
    load()
    return resident_bytes("VmHWM") - before


def test_peak_memory_is_near_the_checkpoints_size(tmp_path):
    stored = StoredModel(tmp_path, num_hidden_layers=1, intermediate_size=8192).quantize()
    stored.load()  # This pays for the imports.
    first = {name: each for name, each in stored.tensors.items() if ".layers.0." in name}
    stored.config["num_hidden_layers"] = 40
    for number in range(1, 40):
        stored.tensors |= {name.replace(".0.", f".{number}."): each for name, each in first.items()}
    stored.write()
    size = (tmp_path / "model.safetensors").stat().st_size
    assert 0.8 * size < peak_growth(lambda: nn.load_model(tmp_path)) < 1.2 * size


def test_quantizing_as_it_loads_peaks_near_the_quantized_size(tmp_path):
    def load():
        config = nn.BlockjitConfig("fp8")
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config)

    small_model(num_hidden_layers=1, intermediate_size=8192).save_pretrained(tmp_path)
    load()  # This pays for the imports and the kernels.
    small_model(num_hidden_layers=40, intermediate_size=8192).save_pretrained(tmp_path)
    size = (tmp_path / "model.safetensors").stat().st_size / 2  # FP8 has half of bf16's bytes.
    assert 0.8 * size < peak_growth(load) < 1.2 * size
