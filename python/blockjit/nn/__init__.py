"""Layers and whole models whose weights stay quantized."""

from ._linear import Linear
from ._loading import load_model

__all__ = ["Linear", "load_model"]
