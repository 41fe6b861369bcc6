import ast
import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import plain
import pytest
from blockjit import _core

# With no NumPy either.
GEMM = """
    import array, importlib.util, blockjit, blockjit.compat.deepseek
    assert importlib.util.find_spec("torch") is None

    def tensor(kind, values, *shape):
        return memoryview(array.array(kind, values)).cast("B").cast(kind, shape)

    two = 0x40
    out = tensor("f", [0, 0], 1, 2)
    weights = tensor("B", [two] * 64, 2, 32), tensor("f", [1, -3], 2, 1)
    gemm = blockjit.compile("gemm n=2 k=32 a=f32 b=e4m3:row out=f32")
    gemm(a=tensor("f", range(32), 1, 32), b=weights, out=out)
    print(out.tolist())
"""


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def wheel():
    wheels = list(plain.ROOT.glob("build/wheel/*.whl"))
    if not wheels:
        pytest.skip("there is no wheel; './run wheel' builds it")
    return wheels[0]


@pytest.mark.parametrize("source", ["wheel", "clone", "git URL"])
def test_pip_installs_the_package_and_the_command(tmp_path, run_python, wheel, source):
    if source != "wheel" and not plain.IS_FULL:
        pytest.skip("it compiles the library again; './run test --full' runs it")
    given = {"wheel": wheel, "clone": tmp_path / "clone", "git URL": f"git+{plain.ROOT.as_uri()}"}
    if source == "clone":
        output("git", "clone", plain.ROOT, tmp_path / "clone")
    output(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    output(programs / "pip", "install", given[source])
    assert run_python(GEMM, python=programs / "python") == "[[992.0, -2976.0]]\n"
    spec = "gemm m=1 n=8 k=64 a=f32 b=mxfp4 out=f32"
    # pip's build for Arm has no xbyak, and so no x86 GEMMs.
    target, multiply = ("neon", "fmla") if platform.machine() == "aarch64" else ("avx2", "vfmadd")
    assert multiply in output(programs / "blockjit", "inspect", "--asm", "--target", target, spec)
    source = output(programs / "blockjit", "inspect", "--source", "--target", "sm_90a", spec)
    assert "__global__" in source


def test_the_wheel_is_typed_and_needs_only_the_c_cpp_and_openmp_runtimes(tmp_path, wheel):
    archive = zipfile.ZipFile(wheel)
    assert {"blockjit/py.typed", "blockjit/_core.pyi"} <= set(archive.namelist())
    binaries = [name for name in archive.namelist() if archive.read(name).startswith(b"\x7fELF")]
    assert sorted(Path(name).name.split(".")[0] for name in binaries) == ["_core", "blockjit"]
    for name in binaries:
        dynamic = output("readelf", "--dynamic", archive.extract(name, tmp_path))
        needed = set(re.findall(r"NEEDED.*\[([^.]+)", dynamic))
        needed -= {"ld-linux-x86-64", "ld-linux-aarch64", "libm"}
        assert needed == {"libc", "libgcc_s", "libgomp", "libstdc++"}
        assert "PATH" not in dynamic
    exported = output("nm", "--dynamic", "--defined-only", _core.__file__)
    assert [line.split()[-1] for line in exported.splitlines()] == ["PyInit__core"]


def test_the_stub_has_each_functions_parameters():
    stub = ast.parse(Path(_core.__file__).with_name("_core.pyi").read_text())
    scopes = [(_core, stub)]
    scopes += [(getattr(_core, x.name), x) for x in stub.body if isinstance(x, ast.ClassDef)]
    for owner, scope in scopes:
        for declared in (each for each in scope.body if isinstance(each, ast.FunctionDef)):
            real = getattr(owner, declared.name)
            if not declared.decorator_list:
                parsed = ast.parse(real.__nb_signature__[0][0].replace("\\", "_") + ": ...").body[0]
                assert [x.arg for x in parsed.args.args] == [x.arg for x in declared.args.args]


def test_a_source_install_without_llvm_says_what_to_run(tmp_path):
    options = [f"-Cbuild-dir={tmp_path}", "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_LLVM=ON"]
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", *options, plain.ROOT]
    done = subprocess.run(pip, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert "Run './run deps'" in " ".join(done.stderr.split())
