"""Models the Arm GEMMs with llvm-mca, for Neoverse V2. No kernel runs.

At M = 1 it models a whole task, and at M = 512 the loop over a K block.
"""

import argparse
import json
import re
import subprocess
from dataclasses import dataclass

from arm_trace import trace

FORMATS = [
    ("bf16", "e4m3:128x128"),
    ("bf16", "nvfp4"),
    ("bf16", "mxfp4"),
    ("int8:1x32", "nvfp4"),
    ("int8:1x32", "mxfp4"),
]
# Each target, and the multiplier to pin on it. `sdot` is for the `neon` CPUs that have it.
TARGETS = [("neon_bf16", None), ("neon", None), ("neon", "sdot")]
# The multiply-adds of one instruction. Neoverse V2 starts four of any of them in a cycle.
PRODUCTS = {"fmla": 4, "bfdot": 8, "bfmmla": 16, "sdot": 16, "smmla": 32}
UNITS = 4
ITERATIONS = 100
N = K = 5120
TASK_COLS = 32
BRANCH = re.compile(r"(?:b|b\.\w+|cbn?z|tbn?z) (?:.*, )?0x(\w+)$")
SHAPE = re.compile(r"(\d+)x(\d+) register tile, scaled every (\d+) of K, in steps of (\d+)")


@dataclass
class KBlock:
    """All that one register tile runs for one K block."""

    products: int
    instructions: list[str]


@dataclass
class Kernel:
    multiplier: str
    description: str
    code: dict[int, str]  # Each instruction of the multiply stage, by its address.


def kernel_of(blockjit: str, target: str, spec: str) -> Kernel:
    command = [blockjit, "inspect", "--asm", "--json", "--target", target, spec]
    bucket = json.loads(subprocess.check_output(command))[0]["buckets"][0]
    stage = re.search(r"^multiply_task:\n((?: .*\n)+)", bucket["asm"], re.M)
    if stage is None:
        raise SystemExit(f"{spec} has no fast variant on {target}")
    rows = (line.split(maxsplit=1) for line in stage[1].splitlines())
    code = {int(address, 16): instruction for address, instruction in rows}
    return Kernel(bucket["variant"].split("-")[0], bucket["description"], code)


def loops_around_products(code: dict[int, str], multiplier: str) -> list[list[str]]:
    """From the innermost outwards."""
    first = next(at for at, each in code.items() if each.startswith(multiplier))
    loops = []
    for end, instruction in code.items():
        branch = BRANCH.match(instruction)
        if branch and (start := int(branch[1], 16)) <= first <= end:
            loops.append([each for at, each in code.items() if start <= at <= end])
    return sorted(loops, key=len)


def without_branches(kernel: Kernel, instructions: list[str], products: int) -> list[str]:
    """Also checks that the instructions have enough multiplies for these products."""
    found = sum(each.startswith(kernel.multiplier) for each in instructions)
    if found * PRODUCTS[kernel.multiplier] < products:
        raise SystemExit(f"{found} multiplies are too few for: {kernel.description}")
    return [each for each in instructions if not BRANCH.match(each)]


def k_block_of(kernel: Kernel) -> KBlock:
    shape = SHAPE.match(kernel.description)
    if shape is None:
        raise SystemExit(f"there is no register tile in: {kernel.description}")
    rows, cols, k_block, step = map(int, shape.groups())
    inner, outer, *_ = loops_around_products(kernel.code, kernel.multiplier)
    if step != k_block:
        start = next(at for at in range(len(outer)) if outer[at : at + len(inner)] == inner)
        inner = outer[:start] + inner * (k_block // step) + outer[start + len(inner) :]
    products = rows * cols * k_block
    return KBlock(products, without_branches(kernel, inner, products))


def cycles(mca: str, instructions: list[str], iterations: int) -> float:
    command = [mca, "-mtriple=aarch64", "-mcpu=neoverse-v2", f"-iterations={iterations}"]
    command += ["-all-views=false", "-summary-view"]
    output = subprocess.check_output(command, input="\n".join(instructions), text=True)
    return int(output.split("Total Cycles:")[1].split()[0]) / iterations


def task_cycles(mca: str, kernel: Kernel) -> float:
    """For all that one task runs at M = 1, with packed weights and row-major scales."""
    return cycles(mca, without_branches(kernel, trace(kernel.code), TASK_COLS * K), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blockjit", help="the command")
    parser.add_argument("mca", help="llvm-mca")
    arguments = parser.parse_args()
    print(
        "| Target | Activations | Weights | M = 1 | Bytes a cycle "
        "| M = 512 | Products a cycle | Of its rate |\n|---|---|---|---|--:|---|--:|--:|"
    )
    for target, pinned in TARGETS:
        for a, b in FORMATS:
            if pinned and a == "bf16":
                continue
            one, many = (
                kernel_of(
                    arguments.blockjit,
                    target,
                    f"gemm m={m} n={N} k={K} a={a} b={b} out=f32"
                    + (f" variant={pinned}-{rows}x32" if pinned else ""),
                )
                for m, rows in [(1, 1), (512, 192)]
            )
            task_bytes = TASK_COLS * K / (2 if "fp4" in b else 1)
            bytes_a_cycle = task_bytes / task_cycles(arguments.mca, one)
            block = k_block_of(many)
            products_a_cycle = block.products / cycles(
                arguments.mca, block.instructions, ITERATIONS
            )
            share = products_a_cycle / (UNITS * PRODUCTS[many.multiplier])
            print(
                f"| `{target}` | `{a}` | `{b}` | `{one.multiplier}` | {bytes_a_cycle:.2f} "
                f"| `{many.multiplier}` | {products_a_cycle:.0f} | {share:.0%} |"
            )


if __name__ == "__main__":
    main()
