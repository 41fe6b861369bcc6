"""Counts the instructions in each CUDA GEMM's main loop, beside Triton's. It needs no GPU.

Every figure is modelled: it comes from the disassembly or the simulator, and none is a time.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import loops
import sass
import traffic

FP8 = "a=e4m3:1x128:colmajor b=e4m3:128x128"
FORMATS = {
    "sm_80": ["a=bf16 b=e4m3:128x128", "a=bf16 b=nvfp4", "a=bf16 b=mxfp4", "a=bf16 b=bf16"],
    "sm_89": [FP8],
    "sm_90a": [FP8, "a=bf16 b=e4m3:128x128", "a=bf16 b=nvfp4"],
    "sm_120a": [FP8, "a=mxfp8:swizzled b=mxfp8:swizzled", "a=nvfp4:swizzled b=nvfp4:swizzled"],
}
KERNELS = {"multiply": "", "multiply_packed": ", packed"}
FIGURES = ["Per MMA", "Per 4096", "Registers", "Spills"]
TRAFFIC = ["Read", "Sectors", "Conflicts"]
LEGEND = """
Modelled, not timed. `Per MMA` is a warp's instructions in a turn of the main loop over K, for each
tensor-core instruction, and `Per 4096` for each 4096 multiply-adds. `Spills` counts the loads and
stores of local memory. `Loaders` is the instructions in a turn of each loop that other warps run to
fill a stage, which the other columns leave out. It is `?` where that depends on the thread."""
TRAFFIC_LEGEND = """
The simulator ran each variant on two tiles side by side, with the whole of K. `Read` is the bytes
that it read from global memory, over the least that those tiles need. `Sectors` is the same for
the 32-byte sectors of each request, with no cache. `Conflicts` is the share of shared memory's
wavefronts that bank conflicts add."""


@dataclass
class Figures:
    turn: list[sass.Instruction]
    registers: int
    spills: int

    @staticmethod
    def of(kernel: list[sass.Block]) -> "Figures":
        return Figures(loops.main_turn(kernel), sass.registers_of(kernel), sass.spills_of(kernel))

    @property
    def per_4096(self) -> float:
        return 4096 * len(self.turn) / loops.multiply_adds(self.turn)

    def cells(self) -> list[str]:
        per_mma = len(self.turn) / sum(each.multiply_adds > 0 for each in self.turn)
        return [f"{per_mma:.1f}", f"{self.per_4096:.2f}", str(self.registers), str(self.spills)]

    def opcodes(self) -> str:
        counts = Counter(each.name for each in self.turn).most_common()
        return ", ".join(f"{count} {name}" for name, count in counts)


def triton_cells(spec: str, target: str) -> list[str]:
    """Its configuration with the fewest instructions, among those that spill least."""
    import triton_peer

    problem = triton_peer.problem_of(spec, target)
    found = [
        (Figures.of(sass.kernels_of(listing)["gemm"]), configuration)
        for configuration, listing in (triton_peer.listings(problem) if problem else [])
    ]
    if not found:
        return ["no kernel"]
    best, configuration = min(found, key=lambda each: (each[0].spills > 0, each[0].per_4096))
    return [str(configuration), *best.cells()]


def our_rows(spec: str, target: str, arguments: argparse.Namespace) -> Iterator[list[str]]:
    inspect = [arguments.blockjit, "inspect", "--json", "--target", target, spec]
    # This only plans, so it fails only for a spec that is refused, and says why.
    if subprocess.run([*inspect, "--source"], stdout=subprocess.DEVNULL).returncode != 0:
        yield ["no kernel"]
        return
    bucket = json.loads(subprocess.check_output([*inspect, "--asm"]))[0]["buckets"][0]
    kernels = sass.kernels_of(bucket["asm"])
    sample = traffic.sample_of(spec, bucket["variant"])
    ran = {}
    if not arguments.no_traffic:
        ran = traffic.launches(arguments.blockjit, arguments.simulator, target, sample.spec)
    for name, note in KERNELS.items():
        if name not in kernels:
            continue
        figures = Figures.of(kernels[name])
        loaders = " + ".join(str(each or "?") for each in loops.loader_lengths(kernels[name]))
        if arguments.opcodes:
            print(f"{target} {spec} {name}: {figures.opcodes()}", file=sys.stderr)
        row = [f"`{bucket['variant']}`{note}", *figures.cells(), loaders]
        if ran:
            row += traffic.cells(ran[name], sample.least_bytes) if name in ran else ["not run"]
        yield row


def gemms(arguments: argparse.Namespace) -> Iterator[tuple[str, str]]:
    for target in arguments.target.split(","):
        if not arguments.specs and target not in FORMATS:
            raise SystemExit(f"{target} has no list of its own, so give it specs")
        for spec in arguments.specs or [
            f"gemm m={m} n=4096 k=7168 {formats} out=bf16"
            for formats in FORMATS[target]
            for m in (16, 4096)
        ]:
            yield target, spec


def with_one_m(spec: str) -> str:
    if not re.match(r"gemm\b.*\bm=\d+(\s|$)", spec):
        raise argparse.ArgumentTypeError(f"'{spec}' is not a gemm with one M, such as m=16")
    return spec


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench-gpu-loops", description=__doc__)
    parser.add_argument("specs", nargs="*", type=with_one_m, help="in place of the fixed list")
    parser.add_argument("--target", default=",".join(FORMATS), help="default: %(default)s")
    parser.add_argument("--blockjit", default="build/bin/blockjit", help="default: %(default)s")
    parser.add_argument("--no-triton", action="store_true", help="leave out Triton's columns")
    parser.add_argument("--opcodes", action="store_true", help="list each turn's on stderr")
    parser.add_argument("--no-traffic", action="store_true", help="leave out the simulator's")
    parser.add_argument("--simulator", type=Path, help="default: cuda_sim, in the command's build")
    arguments = parser.parse_args()
    arguments.simulator = arguments.simulator or Path(arguments.blockjit).parent / "../cuda_sim"
    if not arguments.no_traffic and not (arguments.simulator / "libcuda.so.1").exists():
        parser.error(f"{arguments.simulator} has no libcuda.so.1; give --simulator or --no-traffic")
    return arguments


def padded(cells: list[str], headings: list[str]) -> list[str]:
    return cells + [""] * (len(headings) - len(cells))


def main() -> None:
    arguments = parse_arguments()
    ours = ["Variant", *FIGURES, "Loaders", *([] if arguments.no_traffic else TRAFFIC)]
    theirs = [] if arguments.no_triton else ["Triton's best", *FIGURES]
    headings = ["Target", "GEMM", *ours, *theirs]
    texts = ("Target", "GEMM", "Variant", "Triton's best")
    print(f"| {' | '.join(headings)} |")
    print("|" + "".join("---|" if each in texts else "--:|" for each in headings))
    for target, spec in gemms(arguments):
        title = re.sub(r"^gemm | n=4096 k=7168| out=bf16", "", spec)
        try:
            peer = padded(triton_cells(spec, target), theirs) if theirs else []
            for row in our_rows(spec, target, arguments):
                cells = [f"`{target}`", f"`{title}`", *padded(row, ours), *peer]
                print(f"| {' | '.join(cells)} |", flush=True)
        except loops.UncountableError as error:
            raise SystemExit(f"{target}, {spec}: {error}") from None
    print(LEGEND if arguments.no_traffic else f"{LEGEND}\n{TRAFFIC_LEGEND}")


if __name__ == "__main__":
    main()
