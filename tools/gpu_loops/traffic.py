"""Runs a variant on two of its tiles in the simulator, which counts its traffic."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

# A format's bits for each element, the rows and columns that share a scale, and that scale's bytes.
FORMATS = {
    "bf16": (16, 1, 1, 0),
    "f16": (16, 1, 1, 0),
    "e4m3:128x128": (8, 128, 128, 4),
    "e4m3:1x128": (8, 1, 128, 4),
    "mxfp8": (8, 1, 32, 1),
    "mxfp4": (4, 1, 32, 1),
    "nvfp4": (4, 1, 16, 1),
}
SECTOR_BYTES = 32
TILES_ACROSS = 2


@dataclass(frozen=True)
class Sample:
    spec: str
    least_bytes: int | None
    """If each tile read its rows and their scales once. None for a format that is not listed."""


def operand_bytes(format: str, rows: int, k: int) -> int | None:
    sizes = FORMATS.get(re.sub(r":(colmajor|swizzled\w*)", "", format))
    if sizes is None:
        return None
    bits, block_rows, block_cols, scale_bytes = sizes
    return rows * k * bits // 8 + -(-rows // block_rows) * -(-k // block_cols) * scale_bytes


def sample_of(spec: str, variant: str) -> Sample:
    """The same K and formats, with only as much of M and N as two tiles side by side cover."""
    fields = dict(re.findall(r"(\w+)=(\S+)", spec))
    tile_m, tile_n = map(int, re.findall(r"(\d+)x(\d+)", variant)[0])
    m, k = min(int(fields["m"]), tile_m), int(fields["k"])
    fields |= {"m": str(m), "n": str(TILES_ACROSS * tile_n), "variant": variant}
    text = " ".join(["gemm", *(f"{key}={value}" for key, value in fields.items())])
    a, b = operand_bytes(fields["a"], m, k), operand_bytes(fields["b"], tile_n, k)
    if a is None or b is None:
        return Sample(text, None)
    # A pair of blocks shares each load of the activations.
    return Sample(text, a * (1 if "-pair" in variant else TILES_ACROSS) + b * TILES_ACROSS)


def launches(blockjit: str, simulator: Path, target: str, spec: str) -> dict[str, dict[str, int]]:
    """The counts of each kernel, by its name. The results are checked too."""
    with tempfile.TemporaryDirectory() as folder:
        counts = Path(folder) / "counts.jsonl"
        environment = os.environ | {
            "LD_LIBRARY_PATH": f"{simulator.resolve()}:{os.environ.get('LD_LIBRARY_PATH', '')}",
            "CUDA_SIM_DEVICES": re.sub(r"\D", "", target),
            "CUDA_SIM_COUNTS": str(counts),
        }
        command = [blockjit, "check", "--device", "cuda", "--cache-dir", folder, spec]
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        return {each["kernel"]: each for each in map(json.loads, counts.read_text().splitlines())}


def cells(counts: dict[str, int], least_bytes: int | None) -> list[str]:
    read = counts["global_read_bytes"], SECTOR_BYTES * counts["global_read_sectors"]
    conflicts = counts["shared_conflicts"] / max(1, counts["shared_wavefronts"])
    ratios = [f"{each / least_bytes:.2f}" if least_bytes else "?" for each in read]
    return [*ratios, f"{conflicts:.1%}"]
