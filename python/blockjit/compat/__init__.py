"""Other libraries' calls, with their names, arguments, shapes and dtypes, on CPU and CUDA."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["deep_gemm", "deepseek", "flashinfer", "sgl_kernel", "trtllm", "vllm"]

if TYPE_CHECKING:
    from . import deep_gemm, deepseek, flashinfer, sgl_kernel, trtllm, vllm
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
