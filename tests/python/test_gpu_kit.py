"""The verdicts of a kit's `run`, with scripts standing in for the programs that it starts."""

import os
import shutil
import subprocess
import sys
import tarfile

import plain
import pytest

SOURCES = plain.ROOT / "tools/gpu_kit"
BLOCKJIT = """case $1 in
  info) echo "${INFO-\\"sm_count\\"}" ;;
  check) exit ${CHECK_STATUS:-0} ;;
  bench) echo "$BENCH_SAYS" >&2; exit ${BENCH_STATUS:-0} ;;
esac"""
GPU_TESTS = 'echo "[  PASSED  ] ${TESTS_PASSED:-5} tests."; exit ${TESTS_STATUS:-0}'
SANITIZER = (
    'echo "========= ${SANITIZER_SAYS-ERROR SUMMARY: 0 errors}"; exit ${SANITIZER_STATUS:-0}'
)
PYTHON = """case $1 in *can_run.py) echo "$OBSTACLE"; exit ${OBSTACLE:+1} ;; esac
while [ "$1" != --junitxml ]; do shift; done
echo "skipped=\\"${PYTEST_SKIPPED:-0}\\" tests=\\"7\\"" >"$2"; exit ${PYTEST_STATUS:-0}"""
STEPS = ["test", "memcheck", "racecheck", "synccheck", "python", "python-fp8-and-nn", "bench"]
TOOLS, PYTHONS = STEPS[1:4], STEPS[4:6]


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def run_kit(tmp_path):
    """Gives the status, and the verdict of each step."""
    write_script(tmp_path / "stage/bin/blockjit", BLOCKJIT)
    write_script(tmp_path / "stage/bin/blockjit-gpu-tests", GPU_TESTS)
    write_script(tmp_path / "toolkit/bin/compute-sanitizer", SANITIZER)
    write_script(tmp_path / "python", PYTHON)
    (tmp_path / "stage/tests").mkdir()
    with tarfile.open(tmp_path / "blockjit-programs.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "stage", ".")

    def run(*arguments, **variables):
        machine = {"CUDA_HOME": tmp_path / "toolkit", "BLOCKJIT_KIT_PYTHON": tmp_path / "python"}
        command = ["bash", shutil.copy(SOURCES / "run.sh", tmp_path), *arguments]
        environment = {"PATH": os.defpath} | machine | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        lines = (tmp_path / "results/summary.log").read_text().splitlines()
        return done.returncode, {line[:18].strip(): line[18:27].strip() for line in lines}

    if shutil.which("compute-sanitizer", path=os.defpath):
        pytest.skip("a real compute-sanitizer would be found before the stand-in")
    return run


@pytest.mark.parametrize(
    ("variables", "steps", "verdict"),
    [
        ({}, [], ""),
        ({"BENCH_SAYS": "blockjit: cublaslt_fp8 is left out: it needs sm_90"}, [], ""),
        ({"TESTS_STATUS": "1"}, ["test"], "FAILED"),
        ({"TESTS_PASSED": "0"}, ["test"], "NOT RUN"),
        ({"SANITIZER_STATUS": "1"}, TOOLS, "FAILED"),
        ({"SANITIZER_SAYS": "RACECHECK SUMMARY: 1 hazard displayed"}, TOOLS, "FAILED"),
        ({"SANITIZER_SAYS": ""}, TOOLS, "FAILED"),
        ({"SANITIZER_SAYS": "Error: Device not supported."}, TOOLS, "NOT RUN"),
        ({"OBSTACLE": "it has no torch"}, PYTHONS, "NOT RUN"),
        ({"BLOCKJIT_KIT_PYTHON": "absent"}, PYTHONS, "NOT RUN"),
        ({"PYTEST_SKIPPED": "1"}, PYTHONS, "NOT RUN"),
        ({"PYTEST_STATUS": "1"}, PYTHONS, "FAILED"),
        ({"BENCH_STATUS": "1"}, ["bench"], "FAILED"),
        ({"BENCH_SAYS": "cublaslt_bf16 is left out: no library"}, ["cuBLASLt peers"], "NOT RUN"),
    ],
)
def test_a_step_passes_only_if_it_ran_and_found_nothing(run_kit, variables, steps, verdict):
    verdicts = dict.fromkeys(STEPS, "passed") | dict.fromkeys(steps, verdict)
    assert run_kit(**variables) == ({"": 0, "FAILED": 1, "NOT RUN": 3}[verdict], verdicts)


def test_the_sanitizers_need_their_program_and_right_kernels(run_kit):
    assert run_kit("sanitize", CUDA_HOME="absent") == (3, {"sanitize": "NOT RUN"})
    assert run_kit("sanitize", CHECK_STATUS="1") == (1, {"sanitize": "FAILED"})
    assert run_kit("sanitize", "racecheck") == (0, {"racecheck": "passed"})


def test_a_failure_outranks_a_step_that_did_not_run(run_kit):
    assert run_kit(CUDA_HOME="absent", BENCH_STATUS="1")[0] == 1


def test_with_no_gpu_nothing_passes(run_kit):
    assert run_kit(INFO="") == (1, {})


@pytest.mark.parametrize(
    ("tag", "module", "words"),
    [
        ("cp399-abi3", "pytest", "needs Python 3.99 or later"),
        ("cp39-cp39", "pytest", "needs Python 3.9,"),
        ("cp39-abi3", "absent", "has no absent"),
        ("cp39-abi3", "pytest", "finds no GPU"),
    ],
)
def test_a_python_that_cannot_run_the_tests_says_why(tmp_path, tag, module, words):
    (tmp_path / "wheel_tag").write_text(tag)
    command = [sys.executable, shutil.copy(SOURCES / "can_run.py", tmp_path), module]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=hidden, capture_output=True, text=True)
    assert (done.returncode, words in done.stderr) == (1, True)
