import json
import sys
from pathlib import Path

import plain
import pytest

CHECK = """
    def check(k):
        import blockjit, torch
        torch.set_num_threads(2)
        torch.manual_seed(k)
        x = torch.randint(-4, 5, (8, k)).float()
        codes, scales = blockjit.ops.quantize(x, "mxfp8")
        assert torch.equal(blockjit.ops.gemm(x, (codes, scales), "mxfp8"), x @ x.T)
"""


def test_two_ranks_share_a_cold_cache_and_match_one_process(tmp_path, run_python):
    torchrun = Path(sys.executable).with_name("torchrun")
    example = plain.ROOT / "examples/tensor_parallel.py"
    address = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    out = run_python(torchrun, *address, "--nproc-per-node=2", example, GLOO_SOCKET_IFNAME="lo")
    ranks = [json.loads(line) for line in out.splitlines() if line.startswith("{")]
    assert sorted(each["rank"] for each in ranks) == [0, 1]
    assert all(each["error"] < 1e-5 for each in ranks)
    assert sum(each["compiled"] for each in ranks) == len(list(tmp_path.glob("cache/*.bjk")))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_runs_the_parents_kernels_and_new_ones(run_python, method):
    script = f"""{CHECK}
    def child(gemm, layer, x, expected):
        out = x.new_empty(expected.shape)
        gemm(a=x, b=(layer.weight, layer.scales), out=out)
        assert out.numpy().tobytes() == layer(x).numpy().tobytes() == expected.numpy().tobytes()
        check(96)

    if __name__ == "__main__":
        import blockjit, multiprocessing, torch
        check(64)
        layer = blockjit.nn.Linear.from_float(torch.nn.Linear(1024, 1024, bias=False), "mxfp8")
        gemm = blockjit.compile("gemm n=1024 k=1024 a=f32 b=mxfp8 out=f32")
        x = torch.randn(16, 1024)
        context = multiprocessing.get_context("{method}")
        process = context.Process(target=child, args=(gemm, layer, x, layer(x)), daemon=True)
        process.start()
        process.join(120)
        print(process.exitcode)
    """
    assert run_python(script) == "0\n"


@pytest.mark.parametrize("first", ["numba", "blockjit"])
def test_numbas_llvm_and_ours_take_turns(run_python, first):
    script = f"""{CHECK}
    import ctypes, importlib.resources, os, sys
    if "{first}" == "blockjit":
        flags = sys.getdlopenflags()
        sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)
        import blockjit
        sys.setdlopenflags(flags)
    # llvmlite loads its LLVM through ctypes, which ignores those flags.
    ctypes.CDLL(importlib.resources.files("llvmlite") / "binding/libllvmlite.so", os.RTLD_GLOBAL)
    assert hasattr(ctypes.CDLL(None), "LLVMPY_ContextCreate")
    import numba
    for k in (64, 96):
        print(numba.njit(lambda x: 2 * x)(k))
        check(k)
    """
    assert run_python(script) == "128\n192\n"


@pytest.mark.parametrize("order", ["blockjit, torch", "torch, blockjit"])
def test_pytorch_and_we_share_one_pool_of_threads(run_python, order):
    script = f"""
    import {order}
    import os, re, threading

    def threads_that_start():
        before = set(os.listdir("/proc/self/task"))
        layer(x)
        return len(set(os.listdir("/proc/self/task")) - before)

    torch.set_num_threads(3)
    layer = blockjit.nn.Linear.from_float(torch.nn.Linear(1024, 1024), "mxfp8")
    x = torch.randn(64, 1024).exp()
    print(threads_that_start())
    other = threading.Thread(target=lambda: print(threads_that_start()))
    other.start()
    other.join()
    print(len(set(re.findall(r"\\S*/lib[gi]?omp[^/\\s]*", open("/proc/self/maps").read()))))
    """
    # None more on PyTorch's own thread, its count on another, and one OpenMP runtime.
    assert run_python(script, MKL_DYNAMIC="false").split() == ["0", "2", "1"]
