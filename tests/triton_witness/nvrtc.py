"""CUDA C++ to PTX, with the NVRTC and the CUTLASS headers that the build was given."""

import ctypes
import re
from pathlib import Path

from simulated_driver import ROOT


def build_setting(name):
    return re.search(rf"^{name}:\w+=(.+)$", (ROOT / "build/CMakeCache.txt").read_text(), re.M)[1]


def cutlass_includes():
    return [f"-I{folder}" for folder in build_setting("BLOCKJIT_CUTLASS_INCLUDE_DIR").split(";")]


def compile_to_ptx(source, target, options=()):
    path = Path(build_setting("BLOCKJIT_NVRTC_LIBRARY"))
    # NVRTC opens this by name, which fails in a folder that the loader does not search.
    for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(builtins)
    library = ctypes.CDLL(path)
    program = ctypes.c_void_p()
    assert library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, 0, 0) == 0

    def text_of(name):
        size = ctypes.c_size_t()
        getattr(library, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{name}")(program, text)
        return text.value.decode()

    flags = [
        "-std=c++20",
        "-default-device",
        f"-arch={target.replace('sm_', 'compute_')}",
        *options,
    ]
    encoded = (ctypes.c_char_p * len(flags))(*map(str.encode, flags))
    assert library.nvrtcCompileProgram(program, len(flags), encoded) == 0, text_of("ProgramLog")
    ptx = text_of("PTX")
    library.nvrtcDestroyProgram(ctypes.byref(program))
    return ptx


def cutlass_kernels(file, target):
    """A module for each kernel, so that no kernel's instructions count unless it has run."""
    source = Path(__file__).with_name(file).read_text()
    ptx = compile_to_ptx(source, target, ["-DNDEBUG", *cutlass_includes()])
    head, *bodies = re.split(r"(?=\.visible \.entry)", ptx)
    return {re.search(r"entry (\w+)", body)[1]: head + body for body in bodies}
