"""Small models on several ranks, each from a prewarmed folder and with compiling forbidden."""

import blockjit
import pytest
from engines import check, converted, only_in_full
from serve import server

pytestmark = only_in_full


@pytest.fixture
def prewarm(tmp_path, monkeypatch):
    """For the workers, which are new processes."""

    def run(folder, **options):
        blockjit.prewarm(blockjit.model_specs(folder, **options), cache_dir=tmp_path / "kernels")
        monkeypatch.setenv("BLOCKJIT_CACHE_PATH", str(tmp_path / "kernels"))
        monkeypatch.setenv("BLOCKJIT_CACHE_DIR", str(tmp_path / "empty"))
        monkeypatch.setenv("BLOCKJIT_JIT", "off")
        monkeypatch.setenv("OMP_NUM_THREADS", "1")

    return run


@pytest.mark.parametrize(
    ("kind", "to", "shares_out_experts"),
    [
        ("granitemoe", "fp8", False),  # Each rank's 192 columns of down end inside a block.
        ("granitemoe", "nvfp4", True),
        ("gpt_oss", "mxfp4", False),  # Only one rank may add down's bias.
        ("llama4_text", "fp8", True),
        ("phi3", "nvfp4", False),
    ],
)
def test_two_ranks(tmp_path, prewarm, kind, to, shares_out_experts):
    folder, expected = converted(tmp_path, kind, to)
    prewarm(folder, tp=2)
    assert check(
        folder, expected, tensor_parallel_size=2, enable_expert_parallel=shares_out_experts
    )


def test_two_stages_of_a_pipeline(tmp_path, prewarm):
    folder, expected = converted(tmp_path, "qwen3_moe", "fp8")
    prewarm(folder)
    # On a CPU, vLLM's own pipeline fails in eager mode.
    assert len(check(folder, expected, pipeline_parallel_size=2, enforce_eager=False)) == 3


def test_a_cut_inside_a_block_of_fp4_names_the_sizes_that_would_work(tmp_path):
    folder, _ = converted(tmp_path, "qwen2", "mxfp4", intermediate_size=288)
    arguments = [
        "--quantization",
        "blockjit",
        "-tp",
        "2",
        "--skip-tokenizer-init",
        "--max-model-len",
        "64",
    ]
    message = r"the 288 inputs of model\.layers\.0\.mlp\.down_proj .* size can be 1, 3, 9\."
    with pytest.raises(RuntimeError, match=message), server(folder, tmp_path / "log", *arguments):
        pass
