import plain
import pytest

SIMULATOR = plain.ROOT / "build/cuda_sim"


def test_the_compat_calls_give_the_cpus_results(run_python):
    if not (SIMULATOR / "libcuda.so.1").exists():
        pytest.skip("the simulator is not built; './run test' builds it")
    # A wheel does not know where the build found NVRTC.
    cache = (plain.ROOT / "build/CMakeCache.txt").read_text()
    nvrtc = cache.partition("BLOCKJIT_NVRTC_LIBRARY:FILEPATH=")[2].partition("\n")[0]
    script = plain.ROOT / "tests/python/on_simulator.py"
    out = run_python(
        script, LD_LIBRARY_PATH=str(SIMULATOR), CUDA_SIM_DEVICES="89", BLOCKJIT_NVRTC=nvrtc
    )
    assert out == "10 results match, on the current stream\n"
