import copy
import json
import pickle

import blockjit
import plain
import pytest
import torch
from blockjit import nn
from safetensors.torch import load_file, save_file
from small_models import loader_of, small_model

TOKENS = torch.arange(3, 40)[None]


def test_nvfp4_takes_its_global_scales_either_way_round(device):
    x, bias = torch.randn(2, 3, 64), torch.randn(40)
    codes, scales = plain.quantize_fp4(torch.randn(40, 64), 16, 512)
    weight = plain.fp4_values(codes, scales, 16, 1 / 512).double()
    rounded = plain.fp4_values(*plain.quantize_fp4(x, 16, 256), 16, 1 / 256)
    for given in (
        {"encode_scale": 512, "input_encode_scale": torch.tensor([256.0])},
        {"decode_scale": torch.tensor(1 / 512), "input_decode_scale": 1 / 256},
    ):
        for quantize_input, input in [(False, x), (True, rounded)]:
            layer = nn.Linear(codes, scales, "nvfp4", bias, quantize_input=quantize_input, **given)
            plain.assert_near(
                layer.to(device).pack()(x.to(device)), input.double() @ weight.T + bias
            )
    with pytest.raises(blockjit.ArgumentError, match="both missing"):
        nn.Linear(codes, scales, "nvfp4")
    with pytest.raises(blockjit.ArgumentError, match="mxfp4 has none"):
        nn.Linear(codes, scales, "mxfp4", decode_scale=1)


@pytest.mark.parametrize(
    ("format", "error"), [("e4m3:128x128", 0.04), ("nvfp4", 0.12), ("mxfp4", 0.2)]
)
def test_a_layer_survives_casts_copies_and_saving(format, error):
    theirs, x = torch.nn.Linear(96, 130, bias=False), torch.randn(5, 96)
    layer = nn.Linear.from_float(theirs, format)
    out = layer(x)
    assert (out - theirs(x)).norm() < error * theirs(x).norm()
    other = nn.Linear.from_float(torch.nn.Linear(96, 130, bias=False), format)
    other.load_state_dict(layer.state_dict())
    for same in (other, copy.deepcopy(layer).half().to(torch.bfloat16)):
        plain.assert_same(same(x), out)
    plain.assert_near(pickle.loads(pickle.dumps(layer.pack().pack()))(x), out)
    with pytest.raises(blockjit.Error, match="not a storage format"):
        layer.state_dict()


@pytest.mark.parametrize(
    ("format", "code_dtype", "scale_dtype"),
    [
        ("e4m3:128x128", plain.E4M3, torch.float32),
        ("mxfp8", plain.E4M3, torch.float8_e8m0fnu),
        ("nvfp4", torch.float4_e2m1fn_x2, plain.E4M3),
    ],
)
def test_load_state_dict_copies_bits(format, code_dtype, scale_dtype):
    layer, other = (nn.Linear.from_float(torch.nn.Linear(64, 8), format) for _ in range(2))
    as_held, x = layer.state_dict(), torch.randn(3, 64)
    typed = {"weight": layer.weight.view(code_dtype), "scales": layer.scales.view(scale_dtype)}
    other.load_state_dict(as_held | typed)
    plain.assert_same(other(x), layer(x))
    other.scales = torch.zeros_like(other.scales).view(scale_dtype)
    other.load_state_dict(as_held)
    plain.assert_same(other(x), layer(x))
    for name in typed:
        for dtype in (torch.float8_e5m2, torch.bfloat16):
            with pytest.raises(blockjit.ArgumentError, match=f"{name} is {dtype}"):
                other.load_state_dict(as_held | {name: as_held[name].to(dtype)})


def test_an_input_of_the_wrong_width_is_named():
    layer = nn.Linear.from_float(torch.nn.Linear(64, 8), "mxfp8")
    for x in (torch.randn(3, 32), torch.randn(())):
        with pytest.raises(blockjit.ArgumentError, match=r"input has shape .* in_features=64"):
            layer(x)


def test_fp8_is_short_for_blocks_of_128(tmp_path):
    assert nn.Linear.from_float(torch.nn.Linear(64, 8), "fp8").format == "e4m3:128x128"
    small_model("llama").config.save_pretrained(tmp_path)
    assert blockjit.model_specs(tmp_path, a="fp8", b="fp8") == blockjit.model_specs(
        tmp_path, a="e4m3:1x128", b="e4m3:128x128"
    )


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
        ("llava", "nvfp4"),
        ("bert", "fp8"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*transformers")
def test_a_model_matches_its_dequantized_self(tmp_path, kind, to):
    model = assert_matches_dequantized(quantized(tmp_path, kind, to), kind)
    layers = [each for each in model.modules() if isinstance(each, nn.Linear)]
    stored = blockjit.convert(tmp_path / "plain", tmp_path / "again", to).converted
    assert len(layers) == len(stored)
    assert all(each.weight.dtype == torch.uint8 and each.is_packed for each in layers)
    assert not any(each.is_meta for each in [*model.parameters(), *model.buffers()])


@pytest.mark.parametrize(("kind", "to"), [("qwen2", "fp8"), ("qwen3_moe", "nvfp4")])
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
    assert model.model.layers[0].mlp.experts[3].down.format == "mxfp4"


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
        r"by config.json, .* is \[128, 512\]": {"intermediate_size": 512},
        "lacks 9 tensors": {"num_hidden_layers": 3},
    }.items():
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(blockjit.Error, match=words):
            nn.load_model(folder)


def test_the_example_answers_with_a_real_model(run_python):
    import huggingface_hub

    try:
        huggingface_hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "config.json")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    prompt = "What is the capital of France?"
    out = run_python(
        plain.ROOT / "examples/generate.py", "--check", "--tokens", "12", "--prompt", prompt
    )
    assert [out.count(words) for words in ("Paris", "The logits' error")] == [2, 2]
