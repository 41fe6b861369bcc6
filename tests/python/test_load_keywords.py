"""`load_model` picks the class, and takes Hub ids and keywords, as `from_pretrained` does."""

import json
import shutil

import blockjit
import huggingface_hub
import plain
import pytest
import torch
import transformers
from blockjit import nn
from huggingface_hub.utils import filter_repo_objects
from stored_models import StoredModel, logits
from tiny_models import tiny_model

COMMIT = "a" * 40


@pytest.fixture
def stored(tmp_path):
    return StoredModel(tmp_path / "model").quantize()


def cached(tmp_path, stored):
    """Lays it out as the Hub's client caches "someone/model". Returns the keywords that find it."""
    repository = tmp_path / "hub/models--someone--model"
    snapshot = repository / "snapshots" / COMMIT / "fp8"
    for folder in (snapshot, repository / "refs", repository / "blobs"):
        folder.mkdir(parents=True)
    for number, file in enumerate(stored.write().iterdir()):
        (snapshot / file.name).symlink_to(shutil.copy(file, repository / f"blobs/{number}"))
    (repository / "refs/v2").write_text(COMMIT)
    where = {"cache_dir": tmp_path / "hub", "revision": "v2", "subfolder": "fp8"}
    return where | {"local_files_only": True}


def test_keywords_reach_the_config_and_the_model(stored):
    changes = {"attn_implementation": "eager", "rms_norm_eps": 0.5}
    reference = stored.loader.from_pretrained(stored.reference().name_or_path, **changes)
    model = stored.load(**changes, device_map="cpu", use_safetensors=True, token=None)
    assert model.config._attn_implementation == "eager"
    plain.assert_near(logits(model), logits(reference))

    generation = transformers.GenerationConfig(max_new_tokens=7)
    model = stored.load(config=model.config, torch_dtype="float16", generation_config=generation)
    assert (model.config.rms_norm_eps, model.dtype) == (0.5, torch.float16)
    assert model.generation_config.max_new_tokens == 7


def test_other_keywords_go_to_the_models_constructor(tmp_path):
    tiny_model("BertModel").save_pretrained(tmp_path / "plain")
    blockjit.convert(tmp_path / "plain", tmp_path / "model", "fp8", skip="pooler")
    assert nn.load_model(tmp_path / "model", add_pooling_layer=False).pooler is None
    # Its pooler is quantized now, and is not dropped in silence.
    blockjit.convert(tmp_path / "plain", tmp_path / "whole", "fp8")
    with pytest.raises(blockjit.Error, match=r"pooler\.dense is a quantized layer that the model"):
        nn.load_model(tmp_path / "whole", add_pooling_layer=False)


def test_key_mapping_renames_quantized_layers_too(stored):
    stored.tensors = {name.replace(".mlp.", ".ffn."): each for name, each in stored.tensors.items()}
    model = stored.load(key_mapping={r"\.ffn\.": ".mlp."})
    assert isinstance(model.model.layers[0].mlp.up_proj, nn.Linear)
    plain.assert_near(logits(model), logits(stored.reference()))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"attn_implementaton": "eager"}, "attn_implementaton is no keyword"),
        ({"revision": "v2"}, "revision is 'v2', but .* is no Hub id"),
        ({"variant": "fp16"}, "does not take variant"),
        ({"tp_plan": "auto"}, "does not take tp_plan"),
        ({"ignore_mismatched_sizes": True}, "does not take ignore_mismatched_sizes"),
        ({"quantization_config": {}}, "does not take quantization_config"),
        ({"use_safetensors": False}, "does not take use_safetensors"),
        ({"dtype": "float17"}, "dtype is 'float17'"),
        ({"device": "cpu", "device_map": "cpu"}, "device and device_map"),
        ({"device_map": {"model": "cpu", "lm_head": "disk"}}, "on cpu and disk"),
    ],
)
def test_a_keyword_that_cannot_be_honoured_is_named(stored, keywords, words):
    with pytest.raises(blockjit.ArgumentError, match=words):
        stored.load(**keywords)


def test_the_checkpoints_own_code_runs_only_if_it_is_trusted(tmp_path, stored, monkeypatch):
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    stored.config |= {"model_type": "own", "architectures": ["OwnModel"]}
    stored.config["auto_map"] = {
        "AutoConfig": "own_config.OwnConfig",
        "AutoModelForCausalLM": "own_model.OwnModel",
    }
    (stored.folder / "own_config.py").write_text(
        "import transformers\nclass OwnConfig(transformers.LlamaConfig):\n    model_type = 'own'\n"
    )
    (stored.folder / "own_model.py").write_text(
        "import transformers\nfrom .own_config import OwnConfig\n"
        "class OwnModel(transformers.LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    where = cached(tmp_path, stored)
    with pytest.raises(ValueError, match="trust_remote_code=True"):
        nn.load_model("someone/model", trust_remote_code=False, **where)
    model = nn.load_model("someone/model", trust_remote_code=True, **where)
    assert type(model).__name__ == "OwnModel"
    assert isinstance(model.model.layers[0].mlp.up_proj, nn.Linear)


@pytest.mark.parametrize(
    ("name", "architectures"),
    [
        ("BertForSequenceClassification", ["BertForSequenceClassification"]),
        ("WhisperForConditionalGeneration", None),
        ("BartForConditionalGeneration", ["LlamaForCausalLM"]),
    ],
)
def test_the_class_is_the_one_that_the_config_names_or_else_implies(tmp_path, name, architectures):
    tiny_model(name).save_pretrained(tmp_path / "plain")
    config = json.loads((tmp_path / "plain/config.json").read_text())
    (tmp_path / "plain/config.json").write_text(
        json.dumps(config | {"architectures": architectures})
    )
    # With no quantized layer in the encoder, a decoder alone would load with no error.
    skip = ["model.encoder"] if config.get("is_encoder_decoder") else []
    blockjit.convert(tmp_path / "plain", tmp_path / "model", "fp8", skip=skip)
    assert type(nn.load_model(tmp_path / "model")).__name__ == name


def test_a_hub_id_is_found_by_its_revision_subfolder_and_cache(tmp_path, stored):
    where = cached(tmp_path, stored)
    model = nn.load_model("someone/model", **where)
    assert model.name_or_path == "someone/model"
    plain.assert_near(logits(model), logits(stored.reference()))
    with pytest.raises(blockjit.Error, match="no file or folder 'someone/model', and as a Hub id"):
        nn.load_model("someone/model", **where | {"revision": "v3"})


@pytest.mark.parametrize("weights", ["model.safetensors", "consolidated.safetensors"])
def test_convert_downloads_one_copy_of_the_weights(tmp_path, stored, monkeypatch, weights):
    needed = {"config.json", "tokenizer.model", weights}
    others = {"consolidated.safetensors", "pytorch_model.bin", "onnx/config.json", "q4.gguf"}
    folder, snapshot = stored.write(), tmp_path / "snapshot"
    snapshot.mkdir()

    def download(hub_id, revision, **patterns):
        assert (hub_id, revision) == ("someone/model", "v2")
        for name in filter_repo_objects(needed | others, **patterns):
            original = "model.safetensors" if name == weights else "config.json"
            shutil.copy(folder / original, snapshot / name)
        return snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert len(blockjit.convert("someone/model", tmp_path / "out", revision="v2").converted) == 14
    assert {file.name for file in snapshot.iterdir()} == needed


def test_convert_takes_a_real_hub_id(tmp_path, hub_model):
    assert len(blockjit.convert(hub_model, tmp_path, "mxfp4").converted) == 30 * 7
    assert (tmp_path / "tokenizer.json").is_file()
