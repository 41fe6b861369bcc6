"""A real model's speed in vLLM, on blockjit and on vLLM's own bf16, and in llama.cpp."""

import argparse
import contextlib
import functools
import json
import multiprocessing
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import blockjit
import serve
from blockjit._hub import local_path

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
BASELINE = "vLLM, bf16"
SHORT_PROMPT, LONG_PROMPT, DECODED = 16, 512, 64
BATCHES = (1, 8)
COLUMNS = (*(f"decode, batch {batch}" for batch in BATCHES), f"prompt of {LONG_PROMPT}")
# vLLM's manual recommends these, and they speed up its own bf16.
PRELOADED = f"libtcmalloc_minimal.so.4:{sys.prefix}/lib/libiomp5.so"

Round = Callable[[], list[float]]
"""Runs once, and gives the tokens a second for each of `COLUMNS`."""


def run_engine(pipe: Connection, folder: Path, options: dict[str, Any]) -> None:
    """The engine is in this one process. Those of a server would fight it for a few cores."""
    os.environ.update(serve.SMALL_AND_PRIVATE, VLLM_ENABLE_V1_MULTIPROCESSING="0")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    import vllm

    llm = vllm.LLM(str(folder), max_model_len=1024, enable_prefix_caching=False, **options)

    def seconds(batch: int, length: int, tokens: int) -> float:
        prompts = [
            {"prompt_token_ids": random.sample(range(100, 9000), length)} for _ in range(batch)
        ]
        wanted = vllm.SamplingParams(max_tokens=tokens, temperature=0, ignore_eos=True)
        start = time.perf_counter()
        llm.generate(prompts, wanted, use_tqdm=False)
        return time.perf_counter() - start

    def decoding(batch: int) -> float:
        whole, first = (seconds(batch, SHORT_PROMPT, count) for count in (1 + DECODED, 1))
        return batch * DECODED / (whole - first)

    random.seed(0)
    while pipe.recv():
        pipe.send([*map(decoding, BATCHES), LONG_PROMPT / seconds(1, LONG_PROMPT, 1)])


@contextlib.contextmanager
def in_vllm(folder: Path, **options: object) -> Iterator[Round]:
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    process = context.Process(target=run_engine, args=(theirs, folder, options))
    process.start()
    theirs.close()
    assert process.pid is not None
    send_signal = functools.partial(os.kill, process.pid)

    def one_round() -> list[float]:
        send_signal(signal.SIGCONT)
        pipe.send(True)
        rates: list[float] = pipe.recv()
        send_signal(signal.SIGSTOP)  # Idle threads spin.
        return rates

    try:
        yield one_round
    finally:
        process.kill()


def in_llama_cpp(tools: Path, model: Path) -> list[float]:
    def run(prompt: int, tokens: int, batches: tuple[int, ...]) -> list[dict[str, float]]:
        sizes = ["-npp", str(prompt), "-ntg", str(tokens), "-npl", ",".join(map(str, batches))]
        threads = ["-t", serve.SMALL_AND_PRIVATE["OMP_NUM_THREADS"], "-c", "4096"]
        command = [str(tools / "bin/llama-batched-bench"), "-m", str(model), *sizes, *threads]
        done = subprocess.run(
            [*command, "--output-format", "jsonl"], capture_output=True, check=True
        )
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{")]

    decoding = [row["speed_tg"] for row in run(SHORT_PROMPT, DECODED, BATCHES)]
    return [*decoding, run(LONG_PROMPT, 1, (1,))[0]["speed_pp"]]


def to_gguf(tools: Path, source: Path, scratch: Path) -> dict[str, Path]:
    """In the usual types of 8 and 4 bits."""
    plain = scratch / "bf16.gguf"
    convert = [sys.executable, str(tools / "source/convert_hf_to_gguf.py"), str(source)]
    subprocess.run(
        [*convert, "--outtype", "bf16", "--outfile", plain], stdout=sys.stderr, check=True
    )
    files = {kind: scratch / f"{kind}.gguf" for kind in ("Q8_0", "Q4_0")}
    for kind, file in files.items():
        subprocess.run(
            [tools / "bin/llama-quantize", plain, file, kind], stdout=sys.stderr, check=True
        )
    return files


def report(results: dict[str, list[list[float]]]) -> None:
    """Each cell is the median of the rates, and of their ratios to the same round's baseline."""
    print(f"| Tokens a second | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for name, rounds in results.items():
        cells = []
        for own, base in zip(
            zip(*rounds, strict=True), zip(*results[BASELINE], strict=True), strict=True
        ):
            ratio = statistics.median(a / b for a, b in zip(own, base, strict=True))
            cells.append(f"{statistics.median(own):.0f} ({ratio:.2f})")
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="an unquantized model, or its folder")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--llama-cpp", type=Path, help="the folder that get_peers.sh builds it in")
    options = parser.parse_args()
    source = local_path("bench_serve", options.model)
    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as stack:
        scratch = Path(temporary)
        for to in ("fp8", "nvfp4"):
            blockjit.convert(source, scratch / to, to)
        ours = functools.partial(in_vllm, quantization="blockjit")
        int8 = {"blockjit": {"quantize_input": "int8"}}
        engines = {
            BASELINE: in_vllm(source, dtype="bfloat16"),
            "blockjit, FP8": ours(scratch / "fp8"),
            "blockjit, NVFP4": ours(scratch / "nvfp4"),
            "blockjit, NVFP4 with int8": ours(scratch / "nvfp4", additional_config=int8),
        }
        with mock.patch.dict(os.environ, LD_PRELOAD=PRELOADED):
            rounds = {name: stack.enter_context(engine) for name, engine in engines.items()}
        for warm_up in rounds.values():
            warm_up()
        if tools := options.llama_cpp:
            for kind, file in to_gguf(tools, source, scratch).items():
                rounds[f"llama.cpp, {kind}"] = functools.partial(in_llama_cpp, tools, file)
        results: dict[str, list[list[float]]] = {name: [] for name in rounds}
        for _ in range(options.rounds):
            for name in random.sample(list(rounds), len(rounds)):
                results[name].append(rounds[name]())
    report(results)


if __name__ == "__main__":
    main()
