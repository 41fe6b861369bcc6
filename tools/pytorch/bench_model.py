"""A real model's tokens a second and its memory, on blockjit and in transformers alone."""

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

import blockjit
import generate
import torch
import transformers

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
TOKENS = 48


def resident_megabytes() -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def serve(pipe: Connection, folder: Path, is_ours: bool, dtype: torch.dtype) -> None:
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
    model = load(folder, dtype=dtype)
    weights = sum(tensor.nbytes for tensor in [*model.parameters(), *model.buffers()]) / 1e6
    while pipe.recv():
        start = time.perf_counter()
        generate.generate(model, prompt, TOKENS, min_new_tokens=TOKENS)
        pipe.send((TOKENS / (time.perf_counter() - start), weights, resident_megabytes() - before))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=generate.MODEL)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    source = generate.find_model(options.model)
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {"transformers": source} | {to: Path(scratch, to) for to in ("fp8", "nvfp4")}
        pipes: dict[str, Connection] = {}
        for kind, folder in folders.items():
            if folder != source:
                blockjit.convert(source, folder, kind)
            for name, dtype in DTYPES.items():
                pipes[f"{kind}, {name}"], theirs = context.Pipe()
                arguments = (theirs, folder, folder != source, dtype)
                context.Process(target=serve, args=arguments, daemon=True).start()
                theirs.close()

        results: dict[str, list[tuple[float, float, float]]] = {name: [] for name in pipes}
        for _ in range(1 + options.rounds):
            for name in random.sample(list(pipes), len(pipes)):
                time.sleep(0.3)  # OpenMP's idle threads spin for up to 0.2 s.
                pipes[name].send(True)
                results[name].append(pipes[name].recv())
        for pipe in pipes.values():
            pipe.send(False)

    print(
        f"{'':<20}{'tokens/s':>10}{'over bf16':>11}{'over f32':>10}{'weights MB':>12}{'RSS MB':>8}"
    )
    rates = {name: [rate for rate, _, _ in rows[1:]] for name, rows in results.items()}
    for name, rows in results.items():
        bf16, f32 = (
            statistics.median(
                a / b for a, b in zip(rates[name], rates[f"transformers, {x}"], strict=True)
            )
            for x in DTYPES
        )
        speed = f"{statistics.median(rates[name]):>10.1f}{bf16:>11.2f}{f32:>10.2f}"
        print(f"{name:<20}{speed}{rows[-1][1]:>12.0f}{rows[-1][2]:>8.0f}")


if __name__ == "__main__":
    main()
