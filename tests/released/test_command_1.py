"""A user's scripts, which use the first release's flags and variables and read its JSON. See
README.md before you edit them."""

import json
import os
import platform
import shlex
import struct
import subprocess
import sys
from pathlib import Path

import pytest

GEMM = "'gemm m=1 n=8 k=128 a=f32 b=e4m3:128x128 out=f32'"
# The first release did not run on Arm, where "generic" cannot be used.
BASE = "neon" if platform.machine() == "aarch64" else "generic"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BLOCKJIT_CACHE_DIR", "cache")


def run(line, **variables):
    command = [Path(sys.executable).with_name("blockjit"), *shlex.split(line), "--json"]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def has(found, keys):
    return set(keys.split()) <= set(found)


def test_deploying():
    Path("layers.txt").write_text(GEMM.strip("'"))
    report = run(f"prewarm --manifest layers.txt --target {BASE},avx2 --jobs 1 --cache-dir kernels")
    assert has(report, "compiled cached failed oldest_driver cache_dir")
    assert run("prewarm --cache-dir kernels")["cached"] == report["compiled"] > 0

    variables = {
        "BLOCKJIT_CACHE_PATH": "kernels",
        "BLOCKJIT_CACHE_MAX_SIZE": "2G",
        "BLOCKJIT_CPU_TARGET": BASE,
        "BLOCKJIT_JIT": "off",
        "BLOCKJIT_LOG": "error",
        "BLOCKJIT_NUM_THREADS": "1",
        "BLOCKJIT_PERF_MAP": "off",
        "BLOCKJIT_RECORD": "recorded.txt",
    }
    [row] = run(f"check --device cpu {GEMM}", **variables)
    assert row["passed"] and row["target"] == BASE
    assert row["spec"] in Path("recorded.txt").read_text()
    assert has(run("info"), "version generator jit devices targets compilers caches")
    assert run(f"inspect --target avx2 --source --asm {GEMM}")

    entry = run("cache list --cache-dir kernels")[0]
    assert has(entry, "file folder state config compiler bytes last_used")
    assert has(run("cache verify --cache-dir kernels"), "good stale damaged problems")
    assert has(run("cache prune --max-size 1G --cache-dir kernels"), "removed bytes bytes_left")
    assert run("cache clear --cache-dir kernels")["removed"] == report["compiled"]


def test_measuring():
    row = run(f"bench --variants --in-place --threads 1 --plot plot.svg {GEMM}")[0]
    assert has(row, "spec m device target variant packed threads chosen planned")
    assert has(row, "seconds spread gflops gbps roofline error")
    assert "<svg" in Path("plot.svg").read_text()
    [row] = run(f"bench --startup --target avx2 {GEMM}")
    assert has(row, "spec target compile_seconds hit_seconds ratio")
    [row] = run(f"tune --in-place --threads 1 {GEMM}")
    assert has(row, "spec target planned_variant challenger speedup noise stored dropped")
    assert row["m"] == [1, 1]


def test_models():
    name, skipped = "model.layers.0.mlp.up_proj", "model.layers.0.mlp.down_proj"
    size = 256 * 128 * 4
    up = {"dtype": "F32", "shape": [256, 128], "data_offsets": [0, size]}
    down = {"dtype": "F32", "shape": [128, 256], "data_offsets": [size, 2 * size]}
    tensors = {f"{name}.weight": up, f"{skipped}.weight": down}
    header = json.dumps(tensors).ljust(248).encode()
    Path("plain").mkdir()
    Path("plain/config.json").write_text('{"model_type": "llama", "torch_dtype": "float32"}')
    Path("plain/model.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header + struct.pack("<f", 7) * (2 * 256 * 128)
    )

    report = run("convert plain fp8 --to fp8 --skip '*.down_proj' --threads 1")
    assert has(report, "bytes files left_out warnings layers")
    errors = {layer["name"]: layer["error"] for layer in report["layers"]}
    assert errors == {name: 0, skipped: None}
    assert run("convert fp8 back --to bf16 --block-size 128 --allow-unscaled --dry-run")["bytes"]
    specs = run("prewarm --model plain --tp 2 --a fp8 --b fp8 --out f16 --print-manifest")
    assert "gemm n=128 k=128 a=e4m3:1x128 b=e4m3:128x128 out=f16" in specs
