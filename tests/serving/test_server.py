"""`vllm serve` as it is deployed: compiled, from a read-only cache, and with requests at once."""

import functools
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import blockjit
import pytest
import torch
import transformers
from engines import converted, only_in_full
from serve import free_port, server, vllm_serve

REQUESTS = 8
NEW_TOKENS = 16
LIMITS = ["--max-model-len", "256", "--max-num-batched-tokens", "512"]
SMOL = "HuggingFaceTB/SmolLM2-360M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"


@pytest.fixture(autouse=True)
def with_the_usual_processes(monkeypatch):
    monkeypatch.delenv("VLLM_ENABLE_V1_MULTIPROCESSING")


def prewarmed(folder, tmp_path, ranks=1):
    """The variables with which a server can use only what `prewarm --model` has built."""
    kernels = tmp_path / "kernels"
    command = [Path(sys.executable).with_name("blockjit"), "prewarm", "--model", folder]
    subprocess.run([*command, "--tp", str(ranks), "--cache-dir", kernels], check=True)
    subprocess.run(["chmod", "-R", "a-w", kernels], check=True)
    return {"BLOCKJIT_CACHE_PATH": str(kernels), "BLOCKJIT_JIT": "off"} | {
        "BLOCKJIT_CACHE_DIR": str(tmp_path / "empty")
    }


def answers(folder, log, prompts, *arguments, **variables):
    """For each prompt: its tokens and the new ones, and their log-probabilities from the second."""

    def ask(client, prompt):
        more = {"prompt_logprobs": 0, "return_tokens_as_token_ids": True, "ignore_eos": True}
        (choice,) = client.completions.create(
            model="model",
            prompt=prompt,
            max_tokens=NEW_TOKENS,
            temperature=0,
            logprobs=0,
            extra_body=more,
        ).choices
        read = [next(iter(step.values()))["logprob"] for step in choice.prompt_logprobs[1:]]
        new = [int(token.removeprefix("token_id:")) for token in choice.logprobs.tokens]
        return prompt + new, read + choice.logprobs.token_logprobs

    with (
        server(folder, log, *LIMITS, *arguments, **variables) as client,
        ThreadPoolExecutor(REQUESTS) as pool,
    ):
        return list(pool.map(functools.partial(ask, client), prompts))


def errors(given, values):
    """Against transformers in f32: each log-probability's error, and by how much each new token's
    falls short of the likeliest token's."""
    model = transformers.AutoModelForCausalLM.from_pretrained(values, dtype=torch.float32)
    differences, shortfalls = [], []
    for tokens, logprobs in given:
        with torch.no_grad():
            table = model(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1)
        expected = table[range(len(table)), tokens[1:]]
        differences.append((torch.tensor(logprobs) - expected).abs())
        shortfalls.append((table.amax(-1) - expected)[-NEW_TOKENS:])
    return torch.cat(differences), torch.cat(shortfalls)


SMALL = ["--quantization", "blockjit", "--dtype", "float32", "--skip-tokenizer-init"]


@pytest.fixture
def small(tmp_path):
    return converted(tmp_path, "granitemoe", "nvfp4", num_hidden_layers=1)[0]


def check_small(folder, *arguments, name=None, **variables):
    """Returns the server's log."""
    prompts = [torch.randint(1, 256, (5 + 7 * i,)).tolist() for i in range(REQUESTS)]
    log = folder.with_name("log")
    given = answers(name or folder, log, prompts, *SMALL, *arguments, **variables)
    differences, shortfalls = errors(given, folder.with_name("values"))
    assert differences.max() < 1e-4 and shortfalls.max() < 1e-4
    return log.read_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs AVX2 and Intel's OpenMP")
def test_a_small_mixture_of_experts_on_avx2(tmp_path, small, monkeypatch):
    monkeypatch.setenv("BLOCKJIT_CPU_TARGET", "avx2")
    # vLLM's manual has users preload Intel's OpenMP, which then runs our threads too.
    intel = str(Path(sys.prefix, "lib/libiomp5.so").resolve(strict=True))
    log = check_small(small, **prewarmed(small, tmp_path), LD_PRELOAD=intel)
    assert "blockjit runs 3 of this rank's 3 layers" in log
    assert "saved AOT compiled function" in log


@only_in_full
def test_a_hub_id_that_is_in_the_hubs_cache(tmp_path, small):
    """There, each file is a link to a blob that has no name."""
    repository, commit = tmp_path / "hub/models--blockjit--small", "0" * 40
    for name in ("blobs", "refs", f"snapshots/{commit}"):
        (repository / name).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    for number, file in enumerate(list(small.iterdir())):
        blob = file.rename(repository / f"blobs/{number}")
        (repository / "snapshots" / commit / file.name).symlink_to(blob)
    offline = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    assert "blockjit runs 3 of" in check_small(
        small, "--enforce-eager", name="blockjit/small", **offline
    )


@only_in_full
def test_two_nodes_that_are_both_this_machine(tmp_path, small):
    nodes = ["--tensor-parallel-size", "2", "--enable-expert-parallel", "--enforce-eager"]
    nodes += ["--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    variables = prewarmed(small, tmp_path, 2) | {"OMP_NUM_THREADS": "1"}
    second = [*SMALL, *LIMITS, *nodes, "--node-rank", "1", "--headless"]
    with vllm_serve(small, tmp_path / "second", *second, **variables):
        check_small(small, *nodes, "--node-rank", "0", **variables)
    assert "blockjit runs 3 of" in (tmp_path / "second").read_text()


def real_prompts(source):
    """Passages of ordinary English, from the licence texts that Debian ships. It takes many,
    since most of a mixture's error comes from the few tokens that rounding sends to another expert.
    """
    text = " ".join(Path("/usr/share/common-licenses/GPL-3").read_text().split())
    tokens = transformers.AutoTokenizer.from_pretrained(source)(text)["input_ids"]
    return [tokens[210 * i : 210 * i + 100 + 15 * (i % REQUESTS)] for i in range(4 * REQUESTS)]


@pytest.fixture(scope="module")
def real_model(tmp_path_factory):
    """Its converted folder, its dequantized one, its prompts, and the errors of vLLM's own bf16 on
    the dequantized one. How much rounding matters depends on the weights: it matters half as much
    again to Granite in NVFP4 as to the original."""
    root = tmp_path_factory.mktemp("real")

    @functools.cache
    def prepare(name, to):
        folder, values = (root / f"{Path(name).name}-{kind}" for kind in (to, f"{to}-values"))
        blockjit.convert(name, folder, to)
        blockjit.convert(folder, values, "f32")
        prompts = real_prompts(folder)
        given = answers(values, root / "log", prompts, "--dtype", "bfloat16")
        return folder, values, prompts, errors(given, values)[0]

    yield prepare
    shutil.rmtree(root)  # pytest would keep its gigabytes.


@only_in_full
@pytest.mark.parametrize("to", ["fp8", "nvfp4"])
@pytest.mark.parametrize(
    ("name", "ranks", "more"),
    [(SMOL, 1, []), (GRANITE, 1, []), (GRANITE, 2, []), (GRANITE, 2, ["--enable-expert-parallel"])],
    ids=["smol", "granite", "granite_tensor_parallel", "granite_expert_parallel"],
)
def test_a_real_model_is_as_close_as_bf16(tmp_path, real_model, name, ranks, more, to):
    folder, values, prompts, theirs = real_model(name, to)
    variables = prewarmed(folder, tmp_path, ranks) | ({"OMP_NUM_THREADS": "1"} if ranks > 1 else {})
    arguments = ["--quantization", "blockjit", "--tensor-parallel-size", str(ranks), *more]
    given = answers(folder, tmp_path / "log", prompts, *arguments, **variables)
    differences, shortfalls = errors(given, values)
    print(f"mean error {differences.mean():.4f}, and {theirs.mean():.4f} for vLLM's bf16")
    # Both are means of rounding noise over some 5000 tokens.
    assert differences.mean() < 1.25 * theirs.mean()
    # Noise can put the second likeliest token first only if the two are this close.
    assert shortfalls.max() < 2 * theirs.max()
