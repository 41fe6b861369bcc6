"""Every causal and sequence-to-sequence architecture in transformers, as a tiny random model."""

import shutil

import blockjit
import plain
import pytest
import torch
import transformers
from blockjit import nn
from tiny_models import ARCHITECTURES, outputs, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore:.*transformers")

# Each of these once failed to load, failed in `forward`, or loaded as the wrong class.
ALWAYS = {
    "FalconForCausalLM",
    "GPT2LMHeadModel",
    "MambaForCausalLM",
    "T5ForConditionalGeneration",
    "WhisperForConditionalGeneration",
}
# transformers alone cannot build and run these from the sizes and the inputs of tiny_models.py.
NOT_TINY = {
    "CohereAsrV2ForConditionalGeneration",
    "DiaForConditionalGeneration",
    "FunAsrNanoForConditionalGeneration",
    "Gemma3nForConditionalGeneration",
    "Gemma4AssistantForCausalLM",
    "Gemma4UnifiedAssistantForCausalLM",
    "KyutaiSpeechToTextForConditionalGeneration",
    "MoonshineStreamingForConditionalGeneration",
    "Nemotron3_5TranscribeForConditionalGeneration",
    "Qwen4ExpForCausalLM",
    "VibeVoiceAsrForConditionalGeneration",
    "VibeVoiceForConditionalGeneration",
    "VoxtralRealtimeForConditionalGeneration",
}

only_in_full = pytest.mark.skipif(
    not plain.IS_FULL, reason="the sweep takes minutes; './run test --full' runs it"
)
SWEPT = [
    pytest.param(name, marks=() if name in ALWAYS else only_in_full)
    for name in ARCHITECTURES
    if name not in NOT_TINY
]


def assert_matches_dequantized(model, folder):
    values = folder.with_name(f"{folder.name}-f32")
    blockjit.convert(folder, values, "f32")
    theirs, report = type(model).from_pretrained(values, output_loading_info=True)
    assert not report["missing_keys"]
    assert any(isinstance(each, nn.Linear | nn.Experts) for each in model.modules())
    expected = outputs(theirs)
    # Quantizing changes the logits by about a hundredth, and f32's rounding by far less than this.
    assert (outputs(model) - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("name", SWEPT)
def test_an_architecture_matches_its_dequantized_self(tmp_path, name):
    model_class = getattr(transformers, name)
    tiny_model(name).save_pretrained(tmp_path / "plain")
    for to in ("fp8", "nvfp4"):
        converted, saved = tmp_path / to, tmp_path / f"{to}-saved"
        blockjit.convert(tmp_path / "plain", converted, to)
        loaded = nn.load_model(converted)
        assert type(loaded) is model_class
        assert_matches_dequantized(loaded, converted)

        config = nn.BlockjitConfig(to)
        model = model_class.from_pretrained(tmp_path / "plain", quantization_config=config)
        model.save_pretrained(saved)
        assert_matches_dequantized(model, saved)
        assert torch.equal(outputs(nn.load_model(saved)), outputs(model))
    shutil.rmtree(tmp_path)  # Together they would take gigabytes.
