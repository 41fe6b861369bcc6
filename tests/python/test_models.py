"""Whole models that `convert` quantized."""

import json
import re

import blockjit
import plain
import pytest
import torch
from blockjit import nn
from safetensors.torch import load_file, save_file
from small_models import loader_of, small_model

TOKENS = torch.arange(3, 40)[None]


def quantized(folder, kind, to):
    small_model(kind).save_pretrained(folder / "plain", max_shard_size="400kB")
    blockjit.convert(folder / "plain", folder / "model", to)
    return folder / "model"


def assert_matches_dequantized(folder, kind="llama"):
    blockjit.convert(folder, folder.with_name("f32"), "f32")
    theirs = loader_of(kind).from_pretrained(folder.with_name("f32"), dtype=torch.float32)
    ours = nn.load_model(folder, dtype=torch.float32, model_class=loader_of(kind))
    with torch.no_grad():
        plain.assert_near(ours(input_ids=TOKENS).logits, theirs(input_ids=TOKENS).logits)
    return ours


@pytest.mark.parametrize(
    ("kind", "to"),
    [
        ("llama", "fp8"),
        ("llama", "nvfp4"),
        ("qwen2", "mxfp4"),
        ("qwen3_moe", "fp8"),
        ("qwen3_moe", "nvfp4"),
        ("mixtral", "mxfp4"),
        ("granitemoe", "fp8"),
        ("granitemoe", "nvfp4"),
        ("gpt_oss", "fp8"),
        ("gpt_oss", "mxfp4"),
        ("llama4_text", "nvfp4"),
        ("llava", "nvfp4"),
        ("bert", "fp8"),
        ("gpt2", "fp8"),
        ("gpt2", "mxfp4"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*transformers")
def test_a_model_matches_its_dequantized_self(tmp_path, kind, to):
    model = assert_matches_dequantized(quantized(tmp_path, kind, to), kind)
    layers = [each for each in model.modules() if isinstance(each, nn.Linear)]
    experts = [each for each in model.modules() if isinstance(each, nn.Experts)]
    stored = blockjit.convert(tmp_path / "plain", tmp_path / "again", to).converted
    dense = [name for name in stored if ".experts." not in name and "_linear" not in name]
    assert (len(layers), len(experts)) == (len(dense), 2 if len(dense) < len(stored) else 0)
    assert all(each.weight.dtype == torch.uint8 for each in layers)
    assert all(each.is_packed for each in layers + experts)
    assert not any(each.is_meta for each in [*model.parameters(), *model.buffers()])


@pytest.mark.parametrize(
    ("kind", "to"), [("qwen2", "fp8"), ("deepseek_v32", "nvfp4"), ("gpt_oss", "mxfp4")]
)
@pytest.mark.filterwarnings("ignore:.*transformers")
def test_prewarming_a_model_covers_loading_and_running_it(tmp_path, run_python, kind, to):
    folder = quantized(tmp_path, kind, to)
    blockjit.prewarm(blockjit.model_specs(folder), cache_dir=tmp_path / "kernels")
    script = """
        import blockjit, torch
        blockjit.nn.load_model("model")(input_ids=torch.arange(3, 40)[None])
        print(blockjit.cache_counts().cached)
        """
    assert int(run_python(script, BLOCKJIT_CACHE_PATH="kernels", BLOCKJIT_JIT="off")) > 0


@pytest.mark.filterwarnings("ignore:.*transformers")
def test_a_models_specs_have_its_experts_whatever_their_names(tmp_path):
    specs = blockjit.model_specs(quantized(tmp_path, "aria_text", "fp8"))  # They are fc1 and fc2.
    assert any(re.match("experts count=4 .* hidden=128 inner=384 a=bf16", each) for each in specs)


def test_the_stacked_experts_of_gpt_oss(tmp_path):
    small_model("gpt_oss").save_pretrained(tmp_path / "model")
    tensors = load_file(tmp_path / "model/model.safetensors")
    for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
        stack = tensors.pop(name).mT.contiguous()
        codes, scales = plain.quantize_fp4(stack, 32)
        tensors[f"{name}_blocks"] = codes.view(*stack.shape[:2], -1, 16)
        tensors[f"{name}_scales"] = scales.reshape(*stack.shape[:2], -1)
        tensors[f"{name}_bias"].normal_(std=0.1)
    save_file(tensors, tmp_path / "model/model.safetensors", {"format": "pt"})
    config = json.loads((tmp_path / "model/config.json").read_text())
    config["quantization_config"] = {"quant_method": "mxfp4"}
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    model = assert_matches_dequantized(tmp_path / "model")
    experts = model.model.layers[0].mlp.experts
    assert (experts.format, experts.gate, experts.limit) == ("mxfp4", "gpt_oss", None)


@pytest.mark.parametrize("kind", ["granitemoe", "llama4_text"])
@pytest.mark.filterwarnings("ignore:.*transformers")
def test_a_mixture_of_experts_compiles_into_one_graph(tmp_path, kind):
    model = nn.load_model(quantized(tmp_path, kind, "fp8"))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    plain.assert_same(compiled(TOKENS).logits, model(TOKENS).logits)


def test_a_whole_model_compiles_and_generates(tmp_path):
    model = nn.load_model(quantized(tmp_path, "llama", "fp8"), pack=False)
    assert model.dtype == torch.bfloat16
    assert model.lm_head.weight is model.model.embed_tokens.weight
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    plain.assert_same(compiled(TOKENS).logits, model(TOKENS).logits)
    assert model.generate(TOKENS, min_new_tokens=3, max_new_tokens=3).shape == (1, 40)


def test_what_cannot_be_loaded_is_an_error(tmp_path):
    folder = quantized(tmp_path, "llama", "nvfp4")
    with pytest.raises(blockjit.Error, match=r"not a folder with a config\.json"):
        nn.load_model(tmp_path / "absent")
    with pytest.raises(blockjit.ArgumentError, match="is not quantized"):
        nn.load_model(tmp_path / "plain")
    with pytest.raises(blockjit.ArgumentError, match=r"_proj: .*input_decode_scale"):
        nn.load_model(folder, quantize_input=True)
    config = json.loads((folder / "config.json").read_text())
    for words, change in {
        r"gate_proj.* by config.json, .* is \[512, 128\]": {"intermediate_size": 512},
        "lacks 9 tensors": {"num_hidden_layers": 3},
    }.items():
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(blockjit.Error, match=words):
            nn.load_model(folder)


def test_the_example_answers_with_a_real_model(run_python, hub_model):
    prompt = "What is the capital of France?"
    out = run_python(
        plain.ROOT / "examples/generate.py", "--check", "--tokens", "12", "--prompt", prompt
    )
    assert [out.count(words) for words in ("Paris", "The logits' error")] == [2, 2]
