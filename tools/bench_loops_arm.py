"""Models each Arm GEMM's loop over a K block with llvm-mca, for Neoverse V2. No kernel runs."""

import argparse
import json
import re
import subprocess
from dataclasses import dataclass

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
BRANCH = re.compile(r"(?:b|b\.\w+|cbn?z|tbn?z) (?:.*, )?0x(\w+)$")
SHAPE = re.compile(r"(\d+)x(\d+) register tile, scaled every (\d+) of K, in steps of (\d+)")


@dataclass
class KBlock:
    """All that one register tile runs for one K block."""

    multiplier: str
    weights: int
    products: int
    instructions: list[str]


def loops_around_products(listing: str, multiplier: str) -> list[list[str]]:
    """Those of the multiply stage, from the innermost outwards."""
    stage = re.search(r"^multiply_task:\n((?: .*\n)+)", listing, re.M)
    if stage is None:
        raise SystemExit("the kernel has no multiply stage")
    rows = (line.split(maxsplit=1) for line in stage[1].splitlines())
    code = {int(address, 16): instruction for address, instruction in rows}
    first = next(at for at, each in code.items() if each.startswith(multiplier))
    loops = []
    for end, instruction in code.items():
        branch = BRANCH.match(instruction)
        if branch and (start := int(branch[1], 16)) <= first <= end:
            loops.append([each for at, each in code.items() if start <= at <= end])
    return sorted(loops, key=len)


def k_block_of(blockjit: str, target: str, spec: str) -> KBlock:
    command = [blockjit, "inspect", "--asm", "--json", "--target", target, spec]
    bucket = json.loads(subprocess.check_output(command))[0]["buckets"][0]
    multiplier = bucket["variant"].split("-")[0]
    shape = SHAPE.match(bucket["description"])
    if shape is None:
        raise SystemExit(f"{spec} has no fast variant on {target}")
    rows, cols, k_block, step = map(int, shape.groups())
    inner, outer, *_ = loops_around_products(bucket["asm"], multiplier)
    if step != k_block:
        start = next(at for at in range(len(outer)) if outer[at : at + len(inner)] == inner)
        inner = outer[:start] + inner * (k_block // step) + outer[start + len(inner) :]
    straight = [each for each in inner if not BRANCH.match(each)]
    products = rows * cols * k_block
    if sum(each.startswith(multiplier) for each in straight) * PRODUCTS[multiplier] < products:
        raise SystemExit(f"the loop of {spec} on {target} was not found")
    return KBlock(multiplier, cols * k_block, products, straight)


def cycles(mca: str, block: KBlock) -> float:
    command = [mca, "-mtriple=aarch64", "-mcpu=neoverse-v2", f"-iterations={ITERATIONS}", "-json"]
    output = subprocess.check_output(command, input="\n".join(block.instructions), text=True)
    return int(json.loads(output)["CodeRegions"][0]["SummaryView"]["TotalCycles"]) / ITERATIONS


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
                k_block_of(
                    arguments.blockjit,
                    target,
                    f"gemm m={m} n=5120 k=5120 a={a} b={b} out=f32"
                    + (f" variant={pinned}-{rows}x32" if pinned else ""),
                )
                for m, rows in [(1, 1), (512, 192)]
            )
            bytes_a_cycle = one.weights / (2 if "fp4" in b else 1) / cycles(arguments.mca, one)
            products_a_cycle = many.products / cycles(arguments.mca, many)
            share = products_a_cycle / (UNITS * PRODUCTS[many.multiplier])
            print(
                f"| `{target}` | `{a}` | `{b}` | `{one.multiplier}` | {bytes_a_cycle:.1f} "
                f"| `{many.multiplier}` | {products_a_cycle:.0f} | {share:.0%} |"
            )


if __name__ == "__main__":
    main()
