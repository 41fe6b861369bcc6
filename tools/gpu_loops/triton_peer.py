# mypy: disable-error-code="import-not-found"
"""Compiles the Triton GEMM for a spec, in a few configurations and with no GPU."""

import itertools
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel
from triton_gemm import gemm

# The kernel's names for two formats, and the pairs of formats that it has.
NAMES = {"e4m3:1x128": "e4m3", "e4m3:128x128": "e4m3"}
WEIGHTS_FOR = {
    "bf16": ("bf16", "e4m3:128x128", "nvfp4", "mxfp4", "mxfp8"),
    "e4m3:1x128": ("e4m3:128x128",),
    "mxfp8": ("mxfp8",),
    "mxfp4": ("mxfp4",),
    "nvfp4": ("nvfp4",),
}
MOST_SHARED_BYTES = {80: 163 << 10, 90: 227 << 10}
OTHER_CARDS_SHARED_BYTES = 99 << 10


@dataclass(frozen=True)
class Problem:
    card: int
    m: int
    n: int
    k: int
    a: str
    b: str


@dataclass(frozen=True)
class Configuration:
    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    by_tma: bool
    swaps: bool
    stages: int = 3

    def __str__(self) -> str:
        notes = ", TMA" * self.by_tma + ", swapped" * self.swaps
        return f"{self.tile_m}x{self.tile_n}x{self.tile_k}, {self.warps} warps{notes}"


def problem_of(spec: str, target: str) -> Problem | None:
    """None if the kernel has no such GEMM. The layout of scales is Triton's to choose."""
    fields = dict(re.findall(r"(\w+)=(\S+)", re.sub(r":(colmajor|swizzled)", "", spec)))
    card = int(re.sub(r"\D", "", target))
    a, b = fields["a"], fields["b"]
    if b not in WEIGHTS_FOR.get(a, ()) or (card < 89 and "e4m3" in a) or int(fields["k"]) % 256:
        return None
    m, n, k = (int(fields[size]) for size in "mnk")
    return Problem(card, m, n, k, NAMES.get(a, a), NAMES.get(b, b))


def configurations(problem: Problem) -> Iterator[Configuration]:
    """Tiles like ours, with either operand first. wgmma needs 64 rows of the first."""
    few_rows = problem.m <= 64
    tile_m = max(16, triton.next_power_of_2(problem.m)) if few_rows else 128
    tiles = [(tile_m, 64, 4), (tile_m, 128, 4)] if few_rows else [(128, 128, 4), (128, 128, 8)]
    if problem.card == 90 and not few_rows:
        tiles = [(128, 128, 8), (256, 128, 8)]
    # A step is one block of FP8 scales, or else 128 bytes of the wider operand at large M.
    tile_k = 256 if "fp4" in problem.a else 128
    if problem.a == "bf16" and problem.b != "e4m3" and not few_rows:
        tile_k = 64
    for (rows, cols, warps), swaps in itertools.product(tiles, (True, False)):
        if swaps or problem.card != 90 or rows >= 64:
            yield Configuration(rows, cols, tile_k, warps, problem.card >= 90, swaps)


def types_of(format: str, rows: int, problem: Problem, chosen: Configuration) -> tuple[str, str]:
    """Triton's names for an operand and its scales."""
    e4m3 = "fp8e4nv" if problem.card >= 89 else "u8"
    element, scale = {
        "bf16": ("bf16", "fp32"),
        "e4m3": (e4m3, "fp32"),
        "mxfp8": (e4m3, "u8"),
        "mxfp4": ("u8", "u8"),
        "nvfp4": ("u8", e4m3),
    }[format]
    width = chosen.tile_k // 2 if "fp4" in format else chosen.tile_k
    return f"tensordesc<{element}[{rows},{width}]>" if chosen.by_tma else f"*{element}", f"*{scale}"


def constants_of(problem: Problem, chosen: Configuration) -> dict[str, object]:
    own = {name: value for name, value in vars(chosen).items() if name != "warps"}
    sizes = {"m": problem.m, "n": problem.n, "k": problem.k}
    return {**sizes, "a_format": problem.a, "b_format": problem.b, **own}


def compiled(problem: Problem, chosen: Configuration) -> CompiledKernel:
    a, a_scales = types_of(problem.a, chosen.tile_m, problem, chosen)
    b, b_scales = types_of(problem.b, chosen.tile_n, problem, chosen)
    constants = constants_of(problem, chosen)
    types = [a, b, a_scales, b_scales, "*bf16", "i32", *["constexpr"] * len(constants)]
    aligned = {(i,): [["tt.divisibility", 16]] for i, name in enumerate(types) if name[0] == "*"}
    source = ASTSource(gemm, dict(zip(gemm.arg_names, types, strict=True)), constants, aligned)
    options = {"num_warps": chosen.warps, "num_stages": chosen.stages}
    return triton.compile(source, GPUTarget("cuda", problem.card, 32), options)


def disassembled(cubin: bytes) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        # It warns of the format that Triton's ptxas writes, and reads it all the same.
        done = subprocess.run(["nvdisasm", "--print-code", file.name], capture_output=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr.decode())
    return done.stdout.decode()


def listings(problem: Problem) -> Iterator[tuple[Configuration, str]]:
    """The disassembly of each configuration that fits the card's shared memory."""
    for chosen in configurations(problem):
        kernel = compiled(problem, chosen)
        if kernel.metadata.shared <= MOST_SHARED_BYTES.get(problem.card, OTHER_CARDS_SHARED_BYTES):
            yield chosen, disassembled(kernel.asm["cubin"])
