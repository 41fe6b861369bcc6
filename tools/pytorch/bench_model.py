"""A real model's speed and memory, on blockjit and in transformers alone."""

import argparse
import faulthandler
import multiprocessing
import random
import re
import statistics
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import blockjit
import generate
import torch
import transformers
from blockjit._hub import local_path

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
TOKENS = 48
PROMPT_TOKENS = 512


class Result(NamedTuple):
    generating: float
    """Tokens a second, as is `reading`."""
    reading: float
    weights_megabytes: float
    resident_megabytes: float


def resident_megabytes() -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def serve(pipe: Connection, folder: Path, is_ours: bool, options: dict[str, Any]) -> None:
    """In a process of its own, so that its memory is its own. It generates at each request."""
    faulthandler.enable()
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    prompt = generate.chat_tokens(
        transformers.AutoTokenizer.from_pretrained(folder), generate.PROMPT
    )
    # This imports the model's code, which is not to be counted.
    getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    before = resident_megabytes()
    load = blockjit.nn.load_model if is_ours else transformers.AutoModelForCausalLM.from_pretrained
    model = load(folder, **options)
    weights = sum(tensor.nbytes for tensor in [*model.parameters(), *model.buffers()]) / 1e6
    long_prompt = torch.randint(100, 10000, (1, PROMPT_TOKENS), generator=torch.manual_seed(0))
    resident = None
    while pipe.recv():
        start = time.perf_counter()
        generate.generate(model, prompt, TOKENS, min_new_tokens=TOKENS)
        generating = TOKENS / (time.perf_counter() - start)
        resident = resident or resident_megabytes() - before
        start = time.perf_counter()
        generate.generate(model, long_prompt, 1)
        reading = PROMPT_TOKENS / (time.perf_counter() - start)
        pipe.send(Result(generating, reading, weights, resident))


def report(results: dict[str, list[Result]]) -> None:
    def speed(name: str, field: str) -> str:
        rates = {each: [getattr(row, field) for row in rows] for each, rows in results.items()}
        bf16, f32 = (
            statistics.median(
                a / b for a, b in zip(rates[name], rates[f"transformers, {x}"], strict=True)
            )
            for x in DTYPES
        )
        return f"{statistics.median(rates[name]):>12.1f}{bf16:>11.2f}{f32:>10.2f}"

    ratios = f"{'over bf16':>11}{'over f32':>10}"
    print(
        f"{'':<20}{'generated/s':>12}{ratios}{'read/s':>12}{ratios}{'weights MB':>12}{'RSS MB':>8}"
    )
    for name, rows in results.items():
        memory = f"{rows[0].weights_megabytes:>12.0f}{rows[0].resident_megabytes:>8.0f}"
        print(f"{name:<20}{speed(name, 'generating')}{speed(name, 'reading')}{memory}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=generate.MODEL)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    source = local_path("bench_model", options.model)
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {"transformers": source} | {to: Path(scratch, to) for to in ("fp8", "nvfp4")}
        pipes: dict[str, Connection] = {}
        for kind, folder in folders.items():
            if folder != source:
                blockjit.convert(source, folder, kind)
            ways: dict[str, Any] = {name: {"dtype": dtype} for name, dtype in DTYPES.items()}
            if kind == "nvfp4":
                ways["int8"] = {"dtype": torch.bfloat16, "quantize_input": "int8"}
            for name, way in ways.items():
                pipes[f"{kind}, {name}"], theirs = context.Pipe()
                arguments = (theirs, folder, folder != source, way)
                context.Process(target=serve, args=arguments, daemon=True).start()
                theirs.close()

        results: dict[str, list[Result]] = {name: [] for name in pipes}
        for _ in range(1 + options.rounds):
            for name in random.sample(list(pipes), len(pipes)):
                time.sleep(0.3)  # OpenMP's idle threads spin for up to 0.2 s.
                pipes[name].send(True)
                results[name].append(pipes[name].recv())
        for pipe in pipes.values():
            pipe.send(False)

    report({name: rows[1:] for name, rows in results.items()})  # The first round warms up.


if __name__ == "__main__":
    main()
