"""Writes the output of full runs of './run peers' into docs/benchmarks.md, and redraws speed.svg.

The page has one block, between two comments, for each kind of run and CPU target.
"""

import argparse
import re
from pathlib import Path
from statistics import geometric_mean

import speed_chart

# A row of a Markdown table, as pairs of a column's title and its cell. Titles may repeat.
Row = list[tuple[str, str]]

FORMATS = {"e4m3:128x128": "FP8", "nvfp4": "NVFP4", "mxfp4": "MXFP4", "bf16": "bf16"}
ACTIVATIONS = {"W16A16": "bf16", "W8A16": "bf16", "W8A8": "FP8"}
ACTIVATIONS |= {"W4A16": "bf16", "W4A8": "int8", "W4A4": "FP4"}
END = "<!-- end -->\n"


def read_tables(text: str) -> list[list[Row]]:
    tables = []
    for lines in re.findall(r"^(?:\|.*\n)+", text, re.M):
        titles, _, *rows = (line.strip("| ").split(" | ") for line in lines.splitlines())
        tables.append([list(zip(titles, row, strict=True)) for row in rows])
    return tables


def read_formats(output: str) -> dict[str, list[list[Row]]]:
    """Each format's tables. The last one is its summary, with a row for each batch size."""
    _, *parts = re.split(r"^## (?:Experts in )?(.*)\n", output, flags=re.M)
    formats = zip(parts[::2], parts[1::2], strict=True)
    return {FORMATS[name]: read_tables(text) for name, text in formats}


def numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]


def span(values: list[float], digits: int) -> str:
    return f"{min(values):.{digits}f} to {max(values):.{digits}f}"


def speedup(cell: str) -> str:
    """A summary's mean and its worst case. A loss is bold."""
    mean, worst, *_ = numbers(cell)
    text = f"{mean:.2f} ({worst:.2f})"
    return f"**{text}**" if mean < 1 else text


def table(titles: list[str], sizes: list[str], rows: list[list[str]]) -> str:
    head = [*titles, f"M={sizes[0]}", *sizes[1:]]
    first, *rest = (f"| {' | '.join(row)} |" for row in [head, *rows])
    return "\n".join([first, "|" + "---|" * len(titles) + "--:|" * len(sizes), *rest])


def gemm_paragraphs(output: str) -> list[str]:
    speedups, rooflines, unpacked = [], [], []
    for name, tables in read_formats(output).items():
        summary = [row for row in tables[-1] if row[0][1].isdigit()]
        sizes = [row[0][1] for row in summary]
        # Each type of activations has three columns: speedup, roofline and in place.
        for column in range(1, len(summary[0]), 3):
            activations = ACTIVATIONS[summary[0][column][0].split()[0]]
            speedups.append([name, activations, *(speedup(row[column][1]) for row in summary)])
            unpacked.append([numbers(row[column + 2][1])[0] for row in summary])
            if activations == "bf16":
                rooflines.append([name, *(row[column + 1][1] for row in summary)])
    in_place = [span(list(column), 2) for column in zip(*unpacked, strict=True)]
    rooflines.append(["Unpacked speed over packed", *in_place])
    ceilings = re.findall(r"ranged over (\S+) GB/s and (\S+) GFLOP/s", output)
    bandwidth, peak = (span(numbers(" ".join(each)), 0) for each in zip(*ceilings, strict=True))
    memory = max(float(each) for each in re.findall(r"at most (\S+)% more memory", output))
    ours, onednn = re.findall(r"(\d+) ns", output)
    return [
        table(["Speedup (worst)", "Activations"], sizes, speedups),
        table(["Share of the roofline"], sizes, rooflines),
        f"The machine read {bandwidth} GB/s, and its peak was {peak} GFLOP/s. "
        f"Packing adds at most {memory}% to the weights' memory.\n"
        f"A repeated `compile` takes {ours} ns, and a hit in oneDNN's primitive cache {onednn} ns.",
    ]


def experts_paragraphs(output: str) -> list[str]:
    speedups, details, over_dense = [], [], []
    for name, tables in read_formats(output).items():
        *layers, summary = ([dict(row) for row in each] for each in tables)
        sizes = [row["Tokens"] for row in summary]
        for label, title in ("bf16", "over every peer"), ("int8", "with int8, over every peer"):
            if summary[0][title] != "not timed":
                speedups.append([name, label, *(speedup(row[title]) for row in summary)])
        vllm = [[row.get("vLLM ms (speedup)", "") for row in layer] for layer in layers]
        if timed := [layer for layer in vllm if all(map(numbers, layer))]:
            by_size = zip(*timed, strict=True)
            means = (geometric_mean(numbers(cell)[1] for cell in cells) for cells in by_size)
            speedups.append([f"{name}, over vLLM alone", "bf16", *(f"{x:.2f}" for x in means)])
        shares = (numbers(row["roofline"]) for row in summary)
        details.append([name, *(f"{mean:.0%} ({worst:.0%})" for mean, worst, _ in shares)])
        over_dense += [float(row["time over dense"]) for layer in layers for row in layer]
    return [
        table(["Speedup (worst)", "Activations"], sizes, speedups),
        table(["Share of the roofline (worst)"], sizes, details),
        f"A layer takes {span(over_dense, 2)} times as long as its experts' GEMMs alone, "
        "called one by one.",
    ]


def rewrite(page: str, output: str) -> str:
    """Replaces the block of this kind of run and target, or adds it after the kind's last."""
    machine, target = re.findall(r"^(.* threads), all on ([\w ]+)\.", output, re.M)[0]
    kind = "Experts" if "\n## Experts in " in output else "GEMMs"
    paragraphs = (experts_paragraphs if kind == "Experts" else gemm_paragraphs)(output)
    marker = f"<!-- {kind} {target} -->\n"
    block = "\n\n".join([f"{marker}### {kind} with {target} on {machine}", *paragraphs, END])
    is_new = marker not in page
    start = page.rindex(f"<!-- {kind} ") if is_new else page.index(marker)
    end = page.index(END, start) + len(END)
    return page[:end] + "\n" + block + page[end:] if is_new else page[:start] + block + page[end:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="files in build/peers, oldest first")
    parser.add_argument("--docs", type=Path, default=Path(__file__).resolve().parents[2] / "docs")
    arguments = parser.parse_args()
    page = arguments.docs / "benchmarks.md"
    for run in arguments.runs:
        output = run.read_text()
        if output.endswith("\nThis was a full run.\n"):
            page.write_text(rewrite(page.read_text(), output))
            print(f"{run} is now in {page}. Check the figures that README.md quotes from it.")
        else:
            print(f"{run} is not a full run, so it is left out of {page}.")
    (arguments.docs / "speed.svg").write_text(speed_chart.draw(page.read_text()))


if __name__ == "__main__":
    main()
