"""Times FP8 to bf16 on a generated checkpoint, beside cp and PyTorch. Every output is synced."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from command import BLOCKJIT
from safetensors.torch import load_file, save_file

BLOCK = 128
K = 7168


def generate(folder: Path, shards: int, tensors: int, rows: int) -> None:
    """Each shard has this many weights [rows, K]."""
    folder.mkdir()
    tile = (torch.randn(BLOCK, K) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
    index = {}
    for shard in range(shards):
        weights = {}
        for layer in range(shard * tensors, (shard + 1) * tensors):
            weights[f"layers.{layer}.weight"] = tile.repeat(rows // BLOCK, 1)
            weights[f"layers.{layer}.weight_scale_inv"] = torch.rand(rows // BLOCK, K // BLOCK)
        name = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        save_file(weights, folder / name)
        index.update(dict.fromkeys(weights, name))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))


def with_pytorch(source: Path, destination: Path) -> None:
    destination.mkdir()
    for path in sorted(source.glob("*.safetensors")):
        tensors = load_file(path)
        plain = {}
        for name in [name for name in tensors if name.endswith(".weight")]:
            blocks = tensors[name].float().view(-1, BLOCK, K // BLOCK, BLOCK)
            blocks *= tensors[f"{name}_scale_inv"][:, None, :, None]
            plain[name] = blocks.view(-1, K).bfloat16()
        save_file(plain, destination / path.name, {"format": "pt"})


def with_blockjit(source: Path, destination: Path) -> float:
    """Returns the peak resident megabytes, mapped pages included."""
    command = [str(BLOCKJIT), "convert", str(source), str(destination), "--to", "bf16"]
    # A child of this process would start with its peak, so the small `time` stands between.
    done = subprocess.run(
        ["/usr/bin/time", "--format=%M", *command], check=True, capture_output=True, text=True
    )
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def with_cp(source: Path, destination: Path) -> None:
    subprocess.run(["cp", "--recursive", "--reflink=never", source, destination], check=True)


def seconds_of(write: Callable[[Path, Path], object], source: Path, output: Path) -> float:
    """The source starts in the page cache, for every contender."""
    for path in source.iterdir():
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 24):
                pass
    os.sync()
    start = time.perf_counter()
    write(source, output)
    os.sync()
    seconds = time.perf_counter() - start
    shutil.rmtree(output)
    return seconds


def check(ours: Path, theirs: Path) -> None:
    for path in theirs.iterdir():
        expected, actual = load_file(path), load_file(ours / path.name)
        if expected.keys() != actual.keys() or not all(
            torch.equal(expected[name].view(torch.int16), actual[name].view(torch.int16))
            for name in expected
        ):
            sys.exit(f"{path.name} differs from PyTorch's")
    shutil.rmtree(theirs)


def compare_times(work: Path, rounds: int) -> None:
    source, converted, output = work / "fp8", work / "bf16", work / "output"
    generate(source, shards=5, tensors=29, rows=4096)
    with_blockjit(source, converted)
    with_pytorch(source, output)
    check(converted, output)
    sizes = [sum(path.stat().st_size for path in each.iterdir()) for each in [source, converted]]
    print(f"{sizes[0] / 1e9:.2f} GB in, {sizes[1] / 1e9:.2f} GB out, bit-equal to PyTorch's\n")

    contenders: list[tuple[str, Callable[[Path, Path], object], Path]] = [
        ("blockjit", with_blockjit, source),
        ("cp", with_cp, converted),
        ("PyTorch", with_pytorch, source),
    ]
    times: dict[str, list[float]] = {name: [] for name, _, _ in contenders}
    for turn in range(rounds):
        for name, write, reads in contenders[turn % 3 :] + contenders[: turn % 3]:
            times[name].append(seconds_of(write, reads, output))
    print("| Contender | Seconds in each round | Over blockjit |\n|---|---|--:|")
    for name, seconds in times.items():
        ratio = statistics.median(a / b for a, b in zip(seconds, times["blockjit"], strict=True))
        print(f"| {name} | {', '.join(f'{each:.1f}' for each in seconds)} | {ratio:.2f} |")
    shutil.rmtree(source)
    shutil.rmtree(converted)


def compare_memory(work: Path) -> None:
    print("\n| One shard of | Peak resident MB |\n|---|--:|")
    for tensors, rows in [(4, 4096), (40, 4096), (4, 40960)]:
        generate(work / "fp8", 1, tensors, rows)
        peak = with_blockjit(work / "fp8", work / "bf16")
        print(f"| {tensors} tensors [{rows}, {K}] | {peak:.0f} |")
        shutil.rmtree(work / "fp8")
        shutil.rmtree(work / "bf16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build"), help="needs 22 GB free")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as work:
        compare_times(Path(work), arguments.rounds)
        compare_memory(Path(work))


if __name__ == "__main__":
    main()
