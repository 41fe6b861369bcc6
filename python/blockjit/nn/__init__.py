"""Layers and whole models whose weights stay quantized."""

from typing import TYPE_CHECKING

from ._experts import Experts
from ._linear import Linear
from ._loading import load_model

# `BlockjitConfig` needs transformers, so it is imported only when it is asked for by name.
__all__ = ["Experts", "Linear", "load_model"]

if TYPE_CHECKING:
    from ._quantizer import BlockjitConfig as BlockjitConfig
else:

    def __getattr__(name: str) -> object:
        if name == "BlockjitConfig":
            from ._quantizer import BlockjitConfig

            return BlockjitConfig
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
