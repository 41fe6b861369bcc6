"""Loads a model. We read every tensor, and transformers places all but the quantized ones."""

import copy
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel
from transformers.utils.import_utils import is_peft_available

from .._errors import ArgumentError, Error
from .._formats import InputQuantization
from . import _quantizer, _whole
from ._layers import LayerMaker
from ._places import Place, find_places, join_llama4_layers, kept_in_f32
from ._plain_linear import PlainLinear
from ._replacements import build
from ._sources import Source, find_sources
from ._stored import PlainTensor, QuantizedTensor, Stored, stored_tensors


@dataclass(frozen=True)
class _Unread:
    """Stands for a tensor, which transformers reads only if the model has a use for it."""

    read: Callable[[], Tensor]
    is_float: bool

    def __getitem__(self, _: object) -> Tensor:
        return self.read()

    def is_floating_point(self) -> bool:
        return self.is_float


def _default_dtype(config: PreTrainedConfig, tensors: list[Stored]) -> torch.dtype:
    for dtype in (config.dtype, config.get_text_config().dtype):
        if isinstance(dtype, torch.dtype) and dtype.itemsize > 1:
            return dtype
    floats = [each for each in tensors if isinstance(each, PlainTensor) and each.is_float]
    return max(floats, key=lambda each: each.size).dtype if floats else torch.bfloat16


def _default_classes(config: PreTrainedConfig) -> list[Any]:
    """The language model, and then the whole of a model that also reads images."""
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return [transformers.AutoModelForCausalLM]
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return [transformers.AutoModelForImageTextToText]
    return [transformers.AutoModelForCausalLM, transformers.AutoModelForImageTextToText]


def _empty_model(model_class: Any, config: PreTrainedConfig, dtype: torch.dtype) -> PreTrainedModel:  # noqa: ANN401
    build = getattr(model_class, "from_config", None) or model_class._from_config
    with torch.device("meta"):
        model: PreTrainedModel = build(copy.deepcopy(config), dtype=dtype)
    return model


def _state_dict(
    empty: PreTrainedModel, sources: dict[str, list[Source]], hidden: set[str]
) -> dict[str, _Unread]:
    own, state = empty.state_dict(), {}
    for target in sources.keys() - hidden:
        for stored in (source.stored for source in sources[target]):
            if isinstance(stored, QuantizedTensor):
                is_narrow = target in own and not kept_in_f32(empty, target)
                dtype = own[target].dtype if is_narrow else torch.float32
                state[stored.name] = _Unread(functools.partial(stored.dequantize, dtype), True)
            elif target in own or not _whole.is_activation_scale(stored.name):
                state[stored.name] = _Unread(stored.read, stored.is_float)
    return state


def _generation_config(folder: Path) -> GenerationConfig:
    if (folder / "generation_config.json").is_file():
        return GenerationConfig.from_pretrained(folder)
    return GenerationConfig.from_pretrained(folder, "config.json", _from_model_config=True)


def _replace_modules(
    model: PreTrainedModel,
    places: dict[str, Place],
    sources: dict[str, list[Source]],
    make: LayerMaker,
) -> None:
    def bias_of(owner: str, name: str) -> Tensor | None:
        loaded: Tensor | None = getattr(model.get_submodule(owner), name, None)
        match sources.get(f"{owner}.{name}"):
            # A bias keeps its stored dtype, which is the one that `prewarm --model` compiles for.
            case [Source(PlainTensor() as stored, None)] if loaded is not None:
                return stored.read() if stored.dtype.itemsize <= 4 else loaded
        return loaded

    for name, place in join_llama4_layers(model, places).items():
        module = model.get_submodule(name)
        model.set_submodule(name, build(place, module, functools.partial(bias_of, name), make))


def _adopt_plain_layers(model: PreTrainedModel, sources: dict[str, list[Source]]) -> None:
    """Those that are stored unquantized, or are tied. `prewarm --model` lists the same ones."""
    for name, module in model.named_modules():
        match sources.get(f"{name}.weight", []):
            case [] | [Source(PlainTensor(), None)]:
                PlainLinear.adopt(module)


def load(
    path: str | os.PathLike[str],
    dtype: torch.dtype | str | None,
    device: torch.device,
    quantize_input: InputQuantization,
    pack: bool,
    model_class: Any,  # noqa: ANN401
) -> PreTrainedModel:
    folder = Path(path)
    if not (folder / "config.json").is_file():
        raise Error(f"load_model: {folder} is not a folder with a config.json", "bad_file")
    if (folder / "adapter_config.json").is_file() and is_peft_available():
        raise Error(
            f"load_model: {folder} has an adapter_config.json, whose adapter transformers would "
            "apply, but load_model cannot. Merge the adapter, or move it out of the folder"
        )
    tensors = stored_tensors(folder)
    layers = {each.layer for each in tensors if isinstance(each, QuantizedTensor)}
    if not layers:
        raise ArgumentError(f"load_model: {folder} is not quantized. See blockjit.convert")
    config = transformers.AutoConfig.from_pretrained(folder)
    for name in type(config).extra_files:
        tensors += stored_tensors(folder / name) if (folder / name).is_file() else []
    if dtype is None or dtype == "auto":
        dtype = _default_dtype(config, tensors)
    elif isinstance(dtype, str):
        dtype = cast(torch.dtype, getattr(torch, dtype))

    unstacks_experts = any(".experts.0." in each.name for each in tensors)
    for candidate in [model_class] if model_class else _default_classes(config):
        # A model with no memory shows where each tensor belongs, before any is read.
        empty = _empty_model(candidate, config, dtype)
        if unstacks_experts:
            _quantizer.unstack_experts(empty)
        sources = find_sources(empty, tensors)
        if _whole.takes_every_quantized_layer(empty, sources):
            break
    _whole.check_sources(empty, sources)
    places = find_places(empty, sources, dtype)
    hidden = {f"{name}.{weight}" for name, place in places.items() for weight in place.pieces}

    empty.config.quantization_config = _quantizer.Config(hidden, unstacks_experts).to_dict()
    kind: Any = type(empty)
    model, report = kind.from_pretrained(
        None,
        config=empty.config,
        state_dict=_state_dict(empty, sources, hidden),
        dtype=dtype,
        generation_config=_generation_config(folder) if empty.can_generate() else None,
        ignore_mismatched_sizes=True,  # For `check_loaded` to report.
        output_loading_info=True,
    )
    _whole.check_loaded(report, sources, layers)
    _replace_modules(model, places, sources, LayerMaker(dtype, device, quantize_input, pack))
    _whole.check_f16(model, sources)
    model.name_or_path = model.config.name_or_path = os.fspath(path)
    loaded: PreTrainedModel = model.to(device).requires_grad_(False).eval()
    _adopt_plain_layers(loaded, sources)
    return loaded
