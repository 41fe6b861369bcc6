"""Models the inner loop of each AVX-512 GEMM at large M with llvm-mca. No kernel runs."""

import argparse
import json
import re
import subprocess
from collections.abc import Iterator

CPUS = ["skylake-avx512", "sapphirerapids", "znver4"]
TARGETS = {"avx512": CPUS, "avx512_bf16": CPUS[1:]}
FORMATS = ["e4m3:128x128", "nvfp4", "mxfp4"]
MULTIPLY = re.compile(r"vfmadd231ps|vdpbf16ps")


def innermost_loops(listing: str) -> Iterator[list[str]]:
    """Those of the first stage that multiplies packed weights, without their branches."""
    stage = re.search(r"^multiply_packed.*:\n((?: .*\n)+)", listing, re.M)
    if stage is None:
        raise SystemExit("the kernel has no stage for packed weights")
    straight: list[tuple[int, str]] = []
    for line in stage[1].splitlines():
        address, instruction = line.split(maxsplit=1)
        if not instruction.startswith("j"):
            straight.append((int(address, 16), instruction))
            continue
        start = int(instruction.split()[1], 16)
        if any(at == start for at, _ in straight):
            yield [each for at, each in straight if at >= start]
        straight = []


def multiplies(loop: list[str]) -> list[str]:
    return [each for each in loop if MULTIPLY.match(each)]


def cycles(mca: str, cpu: str, loop: list[str]) -> int:
    source = "\n".join([".intel_syntax noprefix", *loop])
    command = [mca, f"-mcpu={cpu}", "-iterations=200", "-json"]
    report = json.loads(subprocess.check_output(command, input=source, text=True))
    return int(report["CodeRegions"][0]["SummaryView"]["TotalCycles"])


def share_of_peak(mca: str, cpu: str, loop: list[str]) -> float:
    """The peak is as many multiplies, on registers alone and with 30 independent sums."""
    own = multiplies(loop)
    ideal = [f"{each.split()[0]} zmm{index % 30}, zmm30, zmm31" for index, each in enumerate(own)]
    return cycles(mca, cpu, ideal) / cycles(mca, cpu, loop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blockjit", help="the command")
    parser.add_argument("mca", help="llvm-mca")
    arguments = parser.parse_args()
    print(f"| Target | Weights | {' | '.join(CPUS)} |\n|---|---|{'--:|' * len(CPUS)}")
    for target, cpus in TARGETS.items():
        for format in FORMATS:
            spec = f"gemm m=512 n=5120 k=5120 a=bf16 b={format} out=f32"
            command = [arguments.blockjit, "inspect", "--asm", "--json", "--target", target, spec]
            listing = json.loads(subprocess.check_output(command))[0]["buckets"][0]["asm"]
            # The others also decode, and run only for a task's first rows.
            loop = max(innermost_loops(listing), key=lambda x: len(multiplies(x)) / len(x))
            shares = [
                f"{share_of_peak(arguments.mca, cpu, loop):.0%}" if cpu in cpus else ""
                for cpu in CPUS
            ]
            print(f"| `{target}` | `{format}` | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
