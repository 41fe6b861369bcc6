"""tools/peers/record.py, on made-up output in the form that blockjit-peers prints."""

import shutil
import subprocess
import sys

import plain
import pytest

FULL = "\nThis was a full run.\n"
GEMM_FORMAT = """
## {format}

| N | K | M | ggml ms | {mode} ms | speedup | roofline | in place |
|--:|--:|--:|--:|--:|--:|--:|--:|
| 8 | 64 | 1 | not timed | 0.100 | 9.00 | 9% | 9.00 |

| M | {mode} speedup (worst) | roofline | in place (worst) | {other} speedup (worst) | roofline | in place (worst) |
|--:|--:|--:|--:|--:|--:|--:|
| 1 | 4.00 (3.00) | 81% | 0.70 (0.10) | 5.00 (4.50) | 82% | 0.80 (0.10) |
| 64 | 0.50 (0.40) | 91% | 0.95 (0.10) | 1.00 (0.90) | 120% | 0.90 (0.10) |
| from 64 | 9.00 (9.00) | 9% | 9.00 (9.00) | 9.00 (9.00) | 9% | 9.00 (9.00) |

The ceilings ranged over {ceiling}-70 GB/s and 100-200 GFLOP/s.
Packed weights take at most 0.{ceiling:.1}% more memory than the checkpoint's.
"""  # noqa: E501
GEMMS = (
    GEMM_FORMAT.format(format="e4m3:128x128", mode="W8A16", other="W8A8", ceiling="30")
    + GEMM_FORMAT.format(format="nvfp4", mode="W4A16", other="W4A8", ceiling="20")
    + GEMM_FORMAT.format(format="mxfp4", mode="W4A16", other="W4A4", ceiling="40")
    + "\nA repeated compile takes 11 ns, and a hit in oneDNN's primitive cache 22 ns: "
    + "a ratio of 0.50.\n"
)
EXPERTS = """
## Experts in e4m3:128x128

### first

| Tokens | blockjit ms | roofline | time over dense | vLLM ms (speedup) |
|--:|--:|--:|--:|--:|
| 1 | 5.00 | 90% | 0.80 | 10.00 (2.00) |

### second, which vLLM cannot run

| Tokens | blockjit ms | roofline | time over dense | ggml ms (speedup) |
|--:|--:|--:|--:|--:|
| 1 | 5.00 | 90% | 1.10 | 20.00 (4.00) |

### third

| Tokens | blockjit ms | roofline | time over dense | vLLM ms (speedup) |
|--:|--:|--:|--:|--:|
| 1 | 5.00 | 90% | 1.00 | 22.50 (4.50) |

### Geometric means, and ranges

| Tokens | over every peer | with int8, over every peer | roofline |
|--:|--:|--:|--:|
| 1 | 3.30 (2.00 to 4.50) | not timed | 0.90 (0.85 to 0.95) |
"""


def output(tables, target="avx512_bf16"):
    return f"Some CPU (family 1, model 2), 8 threads, all on {target}. ggml 1. oneDNN 3.\n{tables}"


def in_the_repository():
    return tuple((plain.ROOT / "docs" / x).read_text() for x in ("benchmarks.md", "speed.svg"))


def split_at_block(page, name):
    before, _, rest = page.partition(f"<!-- {name} -->\n")
    block, _, after = rest.partition("<!-- end -->\n")
    return block, before + after


@pytest.fixture
def record(tmp_path):
    """Records runs in a copy of the docs, and returns its page and its chart."""

    def run(*outputs):
        shutil.copy(plain.ROOT / "docs/benchmarks.md", tmp_path)
        files = [tmp_path / f"{index}.txt" for index in range(len(outputs))]
        for file, text in zip(files, outputs, strict=True):
            file.write_text(text)
        script = plain.ROOT / "tools/peers/record.py"
        subprocess.run([sys.executable, script, "--docs", tmp_path, *files], check=True)
        return (tmp_path / "benchmarks.md").read_text(), (tmp_path / "speed.svg").read_text()

    return run


def test_the_readmes_chart_shows_todays_table(record):
    assert record() == in_the_repository(), "run tools/peers/record.py"


def test_a_run_that_is_not_full_changes_nothing(record):
    assert record(output(GEMMS), output(EXPERTS), "") == in_the_repository()


def test_a_full_run_replaces_only_its_own_block_and_the_chart(record):
    page, chart = record(output(GEMMS) + FULL)
    block, rest = split_at_block(page, "GEMMs avx512_bf16")
    assert rest == split_at_block(in_the_repository()[0], "GEMMs avx512_bf16")[1]
    assert block.startswith("### GEMMs with avx512_bf16 on Some CPU (family 1, model 2), 8 threads")
    assert "| Speedup (worst) | Activations | M=1 | 64 |\n" in block
    assert "| FP8 | bf16 | 4.00 (3.00) | **0.50 (0.40)** |\n" in block
    assert "| NVFP4 | int8 | 5.00 (4.50) | 1.00 (0.90) |\n" in block
    assert "| MXFP4 | 81% | 91% |\n| Unpacked speed over packed | 0.70 to 0.80 | 0.90 to" in block
    for figure in "20 to 70 GB/s", "100 to 200 GFLOP/s", "0.4%", "takes 11 ns", "cache 22 ns":
        assert figure in block
    assert "Some CPU" in chart
    assert chart.count(">4.00<") == chart.count(">0.50<") == 3


def test_a_new_target_gets_one_block_and_erases_nothing(record):
    run = output(GEMMS, "avx512 with VNNI") + FULL
    page, chart = record(run, run)
    block, rest = split_at_block(page, "GEMMs avx512 with VNNI")
    assert "Some CPU" in block
    assert page.index(block) < page.index("\n## Experts\n")
    assert (rest.replace("\n\n\n", "\n\n"), chart) == in_the_repository()


def test_experts_are_compared_with_vllm_on_the_layers_that_it_runs(record):
    block, _ = split_at_block(record(output(EXPERTS) + FULL)[0], "Experts avx512_bf16")
    assert "| FP8 | bf16 | 3.30 (2.00) |\n| FP8, over vLLM alone | bf16 | 3.00 |\n\n" in block
    assert "| FP8 | 90% (85%) |" in block
    assert "0.80 to 1.10 times" in block
