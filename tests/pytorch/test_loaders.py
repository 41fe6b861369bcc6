"""transformers reads what `convert` writes rightly, or raises. It never loads a wrong model."""

from pathlib import Path
from typing import Any
from unittest import mock

import pytest
import torch
import transformers
from command import convert
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

FORMATS = ("fp8", "nvfp4", "mxfp4")
SIZES = {
    "vocab_size": 96,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 2}
QWEN = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
SHARED = QWEN | {"head_dim": 64, "shared_intermediate_size": 128}
T5 = {"d_kv": 64, "d_ff": 256, "num_decoder_layers": 1, "decoder_start_token_id": 0}


def case(
    kind: str,
    *,
    loads: tuple[str, ...] = FORMATS,
    skip: str = "",
    stacked: bool = False,
    **sizes: Any,
) -> Any:
    """`loads` has the formats that transformers must read. It may refuse the others."""
    return pytest.param(kind, sizes, skip, stacked, loads, id=kind)


@pytest.fixture(scope="module")
def cache(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("cache")


def class_of(kind: str) -> Any:
    return {
        "t5": transformers.AutoModelForSeq2SeqLM,
        "roberta": transformers.AutoModelForMaskedLM,
        "gte": transformers.AutoModelForMaskedLM,
        "nomic_bert": transformers.AutoModelForMaskedLM,
    }.get(kind, transformers.AutoModelForCausalLM)


def logits(model: Any) -> torch.Tensor:
    tokens = torch.arange(3, 35)[None]
    extra = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(input_ids=tokens, **extra).logits.float()


def load_whole(folder: Path, kind: str, must_load: bool) -> Any:
    """None if transformers raises. It only warns of a tensor that it lacks or passes over."""
    try:
        model, loading = class_of(kind).from_pretrained(folder, output_loading_info=True)
    except Exception:
        if must_load:
            raise
        return None
    assert not any(loading.values()), loading
    return model


@pytest.mark.parametrize(
    ("kind", "sizes", "skip", "stacked", "loads"),
    [
        case("llama", intermediate_size=192),
        case("llama", hidden_size=960, head_dim=64),
        case("falcon"),
        case("biogpt"),
        case("gpt2", loads=(), hidden_size=256),
        case("roberta"),
        case("t5", **T5),
        # transformers renames or splits the layers of these as it loads them.
        case("ergo", skip="*.wo", first_dense_intermediate_size=128, **SHARED),
        case("gte"),
        case("nomic_bert", skip="*.fc2"),
        case("sarvam_moe", skip="*.dense", head_dim=64, first_k_dense_replace=1, **QWEN),
        case("qwen3_moe", loads=("fp8", "mxfp4"), **QWEN),
        case("qwen3_moe", loads=(), **QWEN | {"moe_intermediate_size": 64}),
        case("qwen3_moe", loads=(), **QWEN | {"moe_intermediate_size": 224}),
        case("qwen3_moe", loads=("fp8", "mxfp4"), stacked=True, **QWEN),
        case("mixtral", loads=("fp8",), skip="*.experts", **EXPERTS),
        case("mixtral", loads=(), skip="*.w2", **EXPERTS),
        case("mixtral", loads=(), stacked=True, **EXPERTS),
        case("mixtral", skip="*.experts", stacked=True, **EXPERTS),
        case("granitemoe", loads=(), **EXPERTS),
        case("granitemoe", skip="*put_linear", **EXPERTS),
        case("gpt_oss", loads=("mxfp4",), **EXPERTS),
        case("gpt_oss", skip="*.experts", **EXPERTS),
        case("llama4_text", loads=(), intermediate_size_mlp=256, **EXPERTS),
        case("llama4_text", loads=("fp8",), skip="*.experts", intermediate_size_mlp=256, **EXPERTS),
    ],
)
def test_a_model_is_read_rightly_or_refused(
    tmp_path: Path,
    cache: Path,
    kind: str,
    sizes: dict[str, Any],
    skip: str,
    stacked: bool,
    loads: tuple[str, ...],
) -> None:
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.08, **SIZES | sizes)
    model = class_of(kind).from_config(config, dtype=torch.bfloat16).eval()
    model.save_pretrained(tmp_path / "src", save_original_format=not stacked)
    for to in FORMATS:
        folder, plain = tmp_path / to, tmp_path / f"{to}-bf16"
        options = ["--cache-dir", str(cache)]
        report = convert(tmp_path / "src", folder, to, *options, *(["--skip", skip] * bool(skip)))
        convert(folder, plain, "bf16", *options)
        ours = logits(load_whole(plain, kind, must_load=True))
        rounding = (ours - logits(model)).norm()
        assert 0 < rounding < 0.7 * ours.norm()

        loaded = load_whole(folder, kind, to in loads)
        assert loaded is None or not report["warnings"]
        if loaded is not None:
            # compressed-tensors dequantizes in bf16, so the logits are close and not equal.
            assert (logits(loaded) - ours).norm() < 0.5 * rounding, to
        if to == "fp8":
            # Without this check transformers keeps FP8 as it does on a GPU, but cannot run it.
            with mock.patch.object(FineGrainedFP8HfQuantizer, "validate_environment"):
                load_whole(folder, kind, to in loads)
