"""`BlockjitConfig` quantizes as transformers loads, and `save_pretrained` writes what it holds."""

import copy
import json
import pickle

import blockjit
import plain
import pytest
import torch
import transformers
from blockjit import nn
from safetensors.torch import load_file, save_file
from small_models import loader_of, small_model
from stored_models import TOKENS, StoredModel, in_blocks, logits
from test_load_families import COMPRESSED_ROWS, by_row, modelopt_nvfp4

pytestmark = pytest.mark.filterwarnings("ignore:.*transformers")
V_PROJ = "model.layers.0.self_attn.v_proj"


def saved(folder, kind="llama", save_original_format=True, **changes):
    model = small_model(kind, **changes)
    for name, parameter in model.named_parameters():
        # Layers of different sizes show which of them share a global scale.
        parameter.data.mul_(1 + torch.rand(()))
        if name.endswith("bias"):
            parameter.data.normal_(std=0.05)
    model.save_pretrained(
        folder / "plain", max_shard_size="400kB", save_original_format=save_original_format
    )
    return folder / "plain"


def quantized(folder, to="fp8", kind="llama", **options):
    config = nn.BlockjitConfig(to, **options)
    return loader_of(kind).from_pretrained(folder, quantization_config=config)


def tensors_in(folder):
    files = folder.glob("*.safetensors")
    return {name: each for file in files for name, each in load_file(file).items()}


def entry_in(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]


def assert_same_checkpoint(actual, expected):
    ours, theirs = tensors_in(actual), tensors_in(expected)
    assert sorted(ours) == sorted(theirs)
    for name in ours:
        if name.endswith("global_scale"):  # A layer holds its reciprocal, which two may share.
            ours[name], theirs[name] = 1 / ours[name], 1 / theirs[name]
        plain.assert_same(ours[name], theirs[name])
    assert entry_in(actual) == entry_in(expected)


@pytest.mark.parametrize(
    ("kind", "to", "skip", "changes"),
    [
        ("llama", "fp8", "*.down_proj", {}),
        ("qwen2", "nvfp4", (), {}),
        ("qwen3_moe", "fp8", (), {"moe_intermediate_size": 160}),
        ("qwen3_moe", "nvfp4", (), {"save_original_format": False}),
        ("qwen3_moe", "nvfp4", ["*.experts.1.up_proj"], {}),
        ("mixtral", "mxfp4", (), {}),
        ("granitemoe", "nvfp4", (), {}),
        ("gpt_oss", "mxfp4", (), {}),
        ("gpt_oss", "fp8", (), {}),
        ("llama4_text", "nvfp4", (), {}),
        ("llava", "nvfp4", (), {}),
        ("gpt2", "nvfp4", (), {}),
    ],
)
def test_the_model_is_the_one_that_convert_gives_and_saves_as_its_files(
    tmp_path, kind, to, skip, changes
):
    source = saved(tmp_path, kind, **changes)
    blockjit.convert(source, tmp_path / "converted", to, skip=skip)
    loaded = nn.load_model(tmp_path / "converted")
    model = quantized(source, to, kind, skip=skip)
    assert str(model) == str(loaded)
    assert "is_packed=True" in str(model)
    plain.assert_same(logits(model), logits(loaded))
    for name, each in [("ours", model), ("again", model), ("loaded", loaded)]:
        each.save_pretrained(tmp_path / name, max_shard_size="300kB")
        assert_same_checkpoint(tmp_path / name, tmp_path / "converted")
    plain.assert_same(logits(nn.load_model(tmp_path / "ours")), logits(model))


def test_its_options_reach_the_layers(tmp_path):
    source = saved(tmp_path, "qwen3_moe")
    for to, how, inputs in [("nvfp4", "int8", "int8:1x32"), ("fp8", True, "e4m3:1x128")]:
        model = quantized(source, to, quantize_input=how, pack=False)
        layers = [each for each in model.modules() if isinstance(each, nn.Linear | nn.Experts)]
        assert [(each.input_format, each.is_packed) for each in layers] == [(inputs, False)] * 10
        model.save_pretrained(tmp_path / to)
        plain.assert_same(logits(nn.load_model(tmp_path / to, quantize_input=how)), logits(model))


def test_a_weight_that_the_model_reads_stays_exact(tmp_path):
    source, name = saved(tmp_path, "mamba"), "backbone.layers.0.mixer.dt_proj.weight"
    model = quantized(source, kind="mamba")
    assert isinstance(model.backbone.layers[0].mixer.in_proj, nn.Linear)
    model.save_pretrained(tmp_path / "saved")
    plain.assert_same(tensors_in(tmp_path / "saved")[name], tensors_in(source)[name])


def test_transformers_own_keywords_hold_and_it_reports_no_tensor(tmp_path):
    source = saved(tmp_path)
    expected = logits(quantized(source))
    renamed = {name.replace(".mlp.", ".ffn."): each for name, each in tensors_in(source).items()}
    save_file(renamed, source / "model.other.safetensors", {"format": "pt"})
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        source,
        quantization_config=nn.BlockjitConfig("fp8"),
        variant="other",
        key_mapping={r"\.ffn\.": ".mlp."},
        device_map="auto",
        output_loading_info=True,
    )
    assert not any(report.values())
    plain.assert_same(logits(model), expected)


def test_saving_writes_the_models_tensors_as_they_are_now(tmp_path):
    model = pickle.loads(pickle.dumps(copy.deepcopy(quantized(saved(tmp_path)))))
    before = logits(model)
    model.model.norm.weight.mul_(2)
    model.get_submodule(V_PROJ).scales.mul_(2)
    model.save_pretrained(tmp_path / "saved")
    assert not torch.equal(logits(model), before)
    plain.assert_same(logits(nn.load_model(tmp_path / "saved")), logits(model))


@pytest.mark.parametrize(
    ("encode", "scheme", "words"),
    [
        (by_row, COMPRESSED_ROWS, "v_proj is e4m3:row"),
        (modelopt_nvfp4, None, "q_proj is e4m3:128x128 and .*v_proj is nvfp4"),
    ],
)
def test_saving_refuses_what_no_output_of_convert_holds(tmp_path, encode, scheme, words):
    stored = StoredModel(tmp_path, hidden_size=256).quantize(encode, "v_proj.weight")
    if scheme is None:
        stored.quantize(endings="q_proj.weight")
    stored.scheme = scheme
    with pytest.raises(blockjit.Error, match=words):
        stored.load().save_pretrained(tmp_path / "saved")
    assert not list((tmp_path / "saved").iterdir())


def test_saving_drops_neither_an_input_scale_nor_a_heads_scales(tmp_path):
    stored = StoredModel(tmp_path, tie_word_embeddings=False).quantize()
    stored.tensors[f"{V_PROJ}.input_scale"] = torch.tensor(0.01)
    with pytest.raises(blockjit.Error, match="v_proj quantizes its input by a stored scale"):
        stored.load(quantize_input=True).save_pretrained(tmp_path / "saved")
    with pytest.raises(blockjit.Error, match=r"lm_head.weight is quantized.*output head"):
        stored.quantize(endings="lm_head.weight").load().save_pretrained(tmp_path / "saved")


def test_experts_that_were_stored_apart_are_saved_in_a_stack_if_all_are_quantized(tmp_path):
    stored = StoredModel(tmp_path, "llama4_text")
    for name in [name for name in stored.tensors if ".experts." in name]:
        owner, _, stack = name.rpartition(".")
        layers = ["down_proj"] if stack == "down_proj" else ["gate_proj", "up_proj"]
        for expert, matrix in enumerate(stored.tensors.pop(name)):
            for layer, part in zip(layers, matrix.T.chunk(len(layers)), strict=True):
                stored.tensors |= in_blocks(f"{owner}.{expert}.{layer}.weight", part)[0]
    model = stored.load()
    model.save_pretrained(tmp_path / "saved")
    plain.assert_same(logits(nn.load_model(tmp_path / "saved")), logits(model))

    first = "model.layers.0.feed_forward.experts.0.gate_proj.weight"
    stored.tensors[first] = torch.randn(384, 128)
    del stored.tensors[f"{first}_scale_inv"]
    with pytest.raises(blockjit.Error, match=r"only some of the experts in .*gate_up_proj"):
        stored.load().save_pretrained(tmp_path / "mixed")


def test_saving_refuses_a_layer_that_was_moved_into_another_module(tmp_path):
    model = quantized(saved(tmp_path))
    model.set_submodule(V_PROJ, torch.nn.Sequential(model.get_submodule(V_PROJ)))
    with pytest.raises(blockjit.Error, match=r"v_proj\.0 is quantized, but a new LlamaForCausalLM"):
        model.save_pretrained(tmp_path / "saved")


def test_bad_options_are_named():
    for words, arguments in {
        "format is 'int4'": {"format": "int4"},
        "quantize_input is 'fp8'": {"quantize_input": "fp8"},
        "need scales from a calibration": {"format": "nvfp4", "quantize_input": True},
    }.items():
        with pytest.raises(blockjit.ArgumentError, match=words):
            nn.BlockjitConfig(**arguments)


def test_what_cannot_be_quantized_is_an_error(tmp_path):
    source = saved(tmp_path, "granitemoe")
    with pytest.raises(blockjit.ArgumentError, match=r"'\*.absent' matches no layer"):
        quantized(source, skip="*.absent")
    blockjit.convert(source, tmp_path / "converted", "nvfp4")
    with pytest.raises(blockjit.ArgumentError, match=r"is nvfp4 already.*load_model"):
        quantized(tmp_path / "converted")
    with pytest.raises(blockjit.ArgumentError, match="puts the model on cpu and disk"):
        transformers.AutoModelForCausalLM.from_pretrained(
            source,
            quantization_config=nn.BlockjitConfig(),
            device_map={"model": "cpu", "lm_head": "disk"},
        )

    tensors, name = tensors_in(source), f"{V_PROJ}.weight"
    for factor, words in [(torch.nan, "v_proj.weight: .* NaN"), (1e-7, "v_proj would have a rel")]:
        changed = tensors | {name: tensors[name] * factor}
        save_file(changed, source / "model.safetensors", {"format": "pt"})
        with pytest.raises(blockjit.Error, match=words):
            quantized(source, "nvfp4")
    for file in source.glob("model*"):
        file.unlink()
    torch.save(tensors, source / "pytorch_model.bin")
    with pytest.raises(blockjit.ArgumentError, match=r"pytorch_model\.bin, but must be in safet"):
        quantized(source)


def test_importing_the_layers_does_not_import_transformers(run_python):
    script = "import sys; from blockjit.nn import *; print('transformers' in sys.modules)"
    assert run_python(script) == "False\n"


def test_a_pipeline_answers_with_a_real_model_by_its_hub_id(hub_model):
    config = nn.BlockjitConfig("fp8")
    chat = transformers.pipeline(
        "text-generation", hub_model, model_kwargs={"quantization_config": config}
    )
    assert isinstance(chat.model.get_submodule(V_PROJ), nn.Linear)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    (answer,) = chat(question, max_new_tokens=12, do_sample=False)
    assert "Paris" in answer["generated_text"][-1]["content"]
    assert chat.model.generate(TOKENS, min_new_tokens=3, max_new_tokens=3).shape == (1, 40)
