"""Swaps a model's modules for our layers, around transformers' loading of its other tensors."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.quantizers.base import MODULES_TO_PATCH_FOR_QUANTIZATION
from transformers.utils.quantization_config import QuantizationMethod

from . import _whole
from ._layers import LayerMaker
from ._places import Place, join_llama4_layers
from ._plain_linear import PlainLinear
from ._replacements import build
from ._sources import Source
from ._stored import PlainTensor


def unstack_experts(model: PreTrainedModel) -> None:
    """For checkpoints with a layer for each expert, where transformers does not stack those as it
    loads, but has another module for them. Llama 4 is such a model."""
    for name, module in list(model.named_modules()):
        patch: Any = MODULES_TO_PATCH_FOR_QUANTIZATION.get(type(module).__name__)
        # The others in that table are for AWQ, and transformers can stack their experts.
        if patch and QuantizationMethod.COMPRESSED_TENSORS in patch["quantization_methods"]:
            dtype = next(module.parameters()).dtype
            with torch.device("meta"):
                unstacked = patch["module_name"](model.config.get_text_config())
            model.set_submodule(name, unstacked.to(dtype))


def hide(model: PreTrainedModel, weights: Iterable[str]) -> None:
    """Keeps transformers from loading these parameters."""
    for name in weights:
        owner, _dot, own = name.rpartition(".")
        module, parameter = model.get_submodule(owner), model.get_parameter(name)
        # As a plain attribute it is not loaded, but the model's own set-up still finds it.
        delattr(module, own)
        setattr(module, own, parameter.detach())


@dataclass(frozen=True)
class Swap:
    places: dict[str, Place]
    sources: dict[str, list[Source]]

    @property
    def weights(self) -> set[str]:
        """Those that our layers take over, and so are to be hidden."""
        return {f"{name}.{own}" for name, place in self.places.items() for own in place.pieces}

    def finish(self, model: PreTrainedModel, make: LayerMaker) -> None:
        """Once transformers has loaded the rest. It reads one layer at a time."""
        for name, place in join_llama4_layers(model, self.places).items():
            bias = functools.partial(self._bias, model, name)
            model.set_submodule(name, build(place, model.get_submodule(name), bias, make))
        _whole.check_f16(model, self.sources)
        model.to(make.device).requires_grad_(False).eval()
        # Those that are stored unquantized, or are tied. `prewarm --model` lists the same ones.
        for name, module in model.named_modules():
            match self.sources.get(f"{name}.weight", []):
                case [] | [Source(PlainTensor(), None)]:
                    PlainLinear.adopt(module)

    def _bias(self, model: PreTrainedModel, owner: str, name: str) -> Tensor | None:
        loaded: Tensor | None = getattr(model.get_submodule(owner), name, None)
        match self.sources.get(f"{owner}.{name}"):
            # A bias keeps its stored dtype, which is the one that `prewarm --model` compiles for.
            case [Source(PlainTensor() as stored, None)] if loaded is not None:
                return stored.read() if stored.dtype.itemsize <= 4 else loaded
        return loaded
