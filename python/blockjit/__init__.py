"""FP8 and FP4 kernels, generated just in time.

The submodules `ops`, `nn` and `compat` work on PyTorch tensors. This one does not need PyTorch.
"""

import importlib
from typing import TYPE_CHECKING

from . import _core
from ._core import PackedWeights
from ._deployment import (
    CacheCounts,
    ConvertReport,
    PrewarmReport,
    cache_counts,
    convert,
    model_specs,
    prewarm,
    read_manifest,
)
from ._errors import ArgumentError, Error
from ._kernel import Kernel, TemplateKernel, compile, pack
from ._template import Template, TemplateSpec

__version__ = _core.version
__all__ = [
    "ArgumentError",
    "CacheCounts",
    "ConvertReport",
    "Error",
    "Kernel",
    "PackedWeights",
    "PrewarmReport",
    "Template",
    "TemplateKernel",
    "TemplateSpec",
    "cache_counts",
    "compile",
    "convert",
    "model_specs",
    "pack",
    "prewarm",
    "read_manifest",
]

if TYPE_CHECKING:
    from . import compat as compat
    from . import nn as nn
    from . import ops as ops
else:

    def __getattr__(name: str) -> object:
        if name in ("compat", "nn", "ops"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
