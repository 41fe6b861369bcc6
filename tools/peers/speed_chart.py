"""Draws the README's chart from the dense GEMMs' table for AVX-512 in docs/benchmarks.md."""

# The rows to draw, by their weights and activations, with each one's label and colour.
SERIES = {
    ("FP8", "bf16"): ("FP8", "#0072b2"),
    ("NVFP4", "bf16"): ("NVFP4", "#009e73"),
    ("MXFP4", "bf16"): ("MXFP4", "#e69f00"),
}
WIDTH, HEIGHT = 720, 330
LEFT, BOTTOM = 44, 280
TALLEST_BAR = 175
BAR = 34


def read_speedups(table: str) -> tuple[list[str], dict[tuple[str, str], list[float]]]:
    """The batch sizes, and each row's means."""
    head, _, *rows = (
        [cell.strip(" *") for cell in line.strip("|").split("|")] for line in table.splitlines()
    )
    means = {(row[0], row[1]): [float(cell.split()[0]) for cell in row[2:]] for row in rows}
    return [size.removeprefix("M=") for size in head[2:]], means


def text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'


def draw(page: str) -> str:
    heading, table, *_ = page.split("<!-- GEMMs avx512_bf16 -->")[1].strip().split("\n\n")
    sizes, means = read_speedups(table)
    pixels_a_unit = TALLEST_BAR / max(1, *(max(means[row]) for row in SERIES))
    title = "Dense GEMMs: blockjit's speed over the fastest other library's"
    setting = f"{heading.partition(' on ')[2]}, AVX-512, bf16 activations, mean of six shapes"
    parts = [
        box(0, 0, WIDTH, HEIGHT, "white"),
        text(LEFT, 24, title, 'font-size="16" font-weight="bold"'),
        text(LEFT, 44, setting, 'fill="#555"'),
    ]
    level = BOTTOM - pixels_a_unit
    parts += [box(LEFT, level, WIDTH - LEFT - 8, 1, "#555"), text(LEFT / 2, level + 4, "equal")]
    step = (WIDTH - LEFT - 8) / len(sizes)
    for index, (row, (label, colour)) in enumerate(SERIES.items()):
        key = WIDTH - 90 * (len(SERIES) - index)
        parts += [box(key, 72, 12, 12, colour), text(key + 17, 83, label, 'text-anchor="start"')]
        for column, mean in enumerate(means[row]):
            x = LEFT + (column + 0.5) * step + (index - len(SERIES) / 2) * (BAR + 2)
            top = BOTTOM - mean * pixels_a_unit
            parts.append(box(x, top, BAR, BOTTOM - top, colour))
            parts.append(text(x + BAR / 2, min(top, level) - 5, f"{mean:.2f}"))
    for column, size in enumerate(sizes):
        parts.append(text(LEFT + (column + 0.5) * step, BOTTOM + 18, size))
    parts.append(text((LEFT + WIDTH) / 2, BOTTOM + 38, "Batch size"))
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}"'
    return "\n".join([f'{start} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])
