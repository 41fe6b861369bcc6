"""Layers and whole models whose weights stay quantized."""

from ._experts import Experts
from ._linear import Linear
from ._loading import load_model

__all__ = ["Experts", "Linear", "load_model"]
