"""Runs small models in vLLM, and the models that they stand for in transformers."""

import contextlib

import blockjit
import plain
import pytest
import torch
import transformers
import vllm
from small_models import small_model
from stored_models import TOKENS
from vllm.distributed import cleanup_dist_env_and_memory

only_in_full = pytest.mark.skipif(
    not plain.IS_FULL, reason="it is slow; './run test --full' runs it"
)

SMALL = {"quantization": "blockjit", "dtype": "float32", "enforce_eager": True} | {
    "skip_tokenizer_init": True,
    "max_model_len": 64,
    "max_num_batched_tokens": 64,
    "max_num_seqs": 2,
    "num_gpu_blocks_override": 16,
    "max_logprobs": -1,
}


@contextlib.contextmanager
def engine(folder, **options):
    try:
        llm = vllm.LLM(str(folder), **SMALL | options)
        try:
            yield llm
        finally:
            llm.llm_engine.engine_core.shutdown()
    finally:
        cleanup_dist_env_and_memory()


def quantized_layers(model):
    return [name for name, each in model.named_modules() if hasattr(each, "blockjit_key")]


def served(folder, **options):
    """The log-probability of every token after each of `TOKENS`, and rank 0's layers of ours."""
    wanted = vllm.SamplingParams(max_tokens=1, prompt_logprobs=-1, logprobs=-1, detokenize=False)
    with engine(folder, **options) as llm:
        (result,) = llm.generate({"prompt_token_ids": TOKENS[0].tolist()}, wanted, use_tqdm=False)
        layers = llm.apply_model(quantized_layers)[0]
    steps = result.prompt_logprobs[1:] + result.outputs[0].logprobs
    return torch.tensor([[step[token].logprob for token in sorted(step)] for step in steps]), layers


def check(folder, expected, tolerance=1e-4, **options):
    """Compares the log-probabilities, and returns the names of the layers that we run."""
    actual, layers = served(folder, **options)
    # A random model finds all tokens about as likely, so only their differences say anything.
    error = float((actual - expected).norm() / (expected - expected.mean()).norm())
    assert error < tolerance, error
    return layers


def check_stored(stored, **options):
    return check(stored.write(), expected_of(stored.reference()), **options)


def expected_of(model):
    with torch.no_grad():
        return model(input_ids=TOKENS).logits[0].float().log_softmax(-1)


def converted(folder, kind, to, skip=(), **changes):
    """A small model's converted folder, and what transformers gives for its dequantized values."""
    model = small_model(kind, **changes).float()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(std=0.05)
        elif parameter.ndim > 1 and "embed" not in name:
            # Rows differ in size, and so do their scales, so that a misplaced one shows.
            parameter.data *= (3 * torch.rand(*parameter.shape[:-1], 1)).exp2() / 2
    model.save_pretrained(folder / "source")
    blockjit.convert(folder / "source", folder / to, to, skip=skip)
    blockjit.convert(folder / to, folder / "values", "f32")
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder / "values")
    return folder / to, expected_of(reference)
