"""Loads a model. We read every tensor, and transformers places all but the quantized ones."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.utils.import_utils import is_peft_available

from .._errors import ArgumentError, Error
from .._formats import InputQuantization
from .._hub import local_path
from . import _whole
from ._classes import candidate_classes, empty_model
from ._keywords import Keywords
from ._layers import LayerMaker, check_device
from ._places import find_places, kept_in_f32
from ._quantizer import StoredConfig
from ._sources import Source, find_sources
from ._stored import PlainTensor, QuantizedTensor, Stored, stored_tensors
from ._swap import Swap, unstack_experts


@dataclass(frozen=True)
class _Unread:
    """Stands for a tensor, which transformers reads only if the model has a use for it."""

    read: Callable[[], Tensor]

    def __getitem__(self, _: object) -> Tensor:
        return self.read()


def _default_dtype(config: PreTrainedConfig, tensors: list[Stored]) -> torch.dtype:
    for dtype in (config.dtype, config.get_text_config().dtype):
        if isinstance(dtype, torch.dtype) and dtype.itemsize > 1:
            return dtype
    floats = [each for each in tensors if isinstance(each, PlainTensor) and each.is_float]
    return max(floats, key=lambda each: each.size).dtype if floats else torch.bfloat16


def _state_dict(
    empty: PreTrainedModel, sources: dict[str, list[Source]], hidden: set[str]
) -> dict[str, _Unread]:
    own, state = empty.state_dict(), {}
    for target in sources.keys() - hidden:
        for stored in (source.stored for source in sources[target]):
            if isinstance(stored, QuantizedTensor):
                is_narrow = target in own and not kept_in_f32(empty, target)
                dtype = own[target].dtype if is_narrow else torch.float32
                state[stored.name] = _Unread(functools.partial(stored.dequantize, dtype))
            elif target in own or not _whole.is_activation_scale(stored.name):
                state[stored.name] = _Unread(stored.read)
    return state


def _generation_config(folder: Path) -> GenerationConfig:
    if (folder / "generation_config.json").is_file():
        return GenerationConfig.from_pretrained(folder)
    return GenerationConfig.from_pretrained(folder, "config.json", _from_model_config=True)


def _checked_folder(path: str | os.PathLike[str], keywords: Keywords) -> Path:
    folder = local_path("load_model", path, **keywords.for_download)
    if not (folder / "config.json").is_file():
        raise Error(f"load_model: {folder} is not a folder with a config.json", "bad_file")
    if (folder / "adapter_config.json").is_file() and is_peft_available():
        raise Error(
            f"load_model: {folder} has an adapter_config.json, whose adapter transformers would "
            "apply, but load_model cannot. Merge the adapter, or move it out of the folder"
        )
    return folder


def _config(folder: Path, keywords: Keywords) -> tuple[PreTrainedConfig, dict[str, Any]]:
    """With the keywords that it has not taken."""
    if isinstance(keywords.config, PreTrainedConfig):
        return keywords.config, keywords.rest
    where = keywords.for_download if keywords.config else {}
    config, rest = transformers.AutoConfig.from_pretrained(
        keywords.config or folder,
        return_unused_kwargs=True,
        **where | keywords.for_code | keywords.rest,
    )
    return config, {name: value for name, value in rest.items() if name in keywords.rest}


def _check_constructor_takes(model_class: type, arguments: dict[str, Any]) -> None:
    known = inspect.signature(model_class).parameters
    for name in sorted(arguments.keys() - known.keys()):
        raise ArgumentError(
            f"load_model: {name} is no keyword of from_pretrained, no field of the config that it "
            f"read, and no argument of {model_class.__name__}"
        )


def _match(
    config: PreTrainedConfig,
    tensors: list[Stored],
    dtype: torch.dtype,
    model_class: Any,  # noqa: ANN401
    keywords: Keywords,
    arguments: dict[str, Any],
) -> tuple[PreTrainedModel, dict[str, list[Source]]]:
    """An empty model, and the stored tensors by their names in it. `arguments` are for the
    model's constructor."""
    trusts_code = bool(keywords.for_code.get("trust_remote_code"))
    options = keywords.for_transformers
    attention = {name: options[name] for name in options.keys() & {"attn_implementation"}}
    for candidate in [model_class] if model_class else candidate_classes(config, trusts_code):
        # Only an `AutoModel` class looks for the checkpoint's own code.
        code = {} if issubclass(candidate, PreTrainedModel) else keywords.for_code
        empty = empty_model(candidate, config, dtype, **attention, **code)
        if arguments:  # Only now is the class known, if the candidate is an `AutoModel`.
            _check_constructor_takes(type(empty), arguments)
            empty = empty_model(type(empty), empty.config, dtype, **attention, **arguments)
        if _has_numbered_experts(tensors):
            unstack_experts(empty)
        transforms = get_model_conversion_mapping(empty, options.get("key_mapping"))
        sources = find_sources(empty, tensors, transforms)
        if _whole.takes_every_quantized_layer(empty, sources):
            break
    _whole.check_sources(empty, sources)
    return empty, sources


def _has_numbered_experts(tensors: list[Stored]) -> bool:
    return any(".experts.0." in each.name for each in tensors)


def load(
    path: str | os.PathLike[str],
    keywords: Keywords,
    quantize_input: InputQuantization,
    pack: bool,
    model_class: Any,  # noqa: ANN401
) -> PreTrainedModel:
    if keywords.device is not None:  # With a `device_map`, it is known only after loading.
        check_device(keywords.device, quantize_input)
    folder = _checked_folder(path, keywords)
    tensors = stored_tensors(folder)
    layers = {each.layer for each in tensors if isinstance(each, QuantizedTensor)}
    if not layers:
        raise ArgumentError(
            f"load_model: {os.fspath(path)} is not quantized. See blockjit.convert, or "
            "blockjit.nn.BlockjitConfig"
        )
    config, for_constructor = _config(folder, keywords)
    for name in type(config).extra_files:
        tensors += stored_tensors(folder / name) if (folder / name).is_file() else []
    dtype = keywords.dtype or _default_dtype(config, tensors)
    empty, sources = _match(config, tensors, dtype, model_class, keywords, for_constructor)
    kind: Any = type(empty)

    swap = Swap(find_places(empty, sources, dtype), sources)
    options = for_constructor | keywords.for_transformers
    if empty.can_generate() and "generation_config" not in options:
        options["generation_config"] = _generation_config(folder)
    model, report = kind.from_pretrained(
        None,
        config=empty.config,
        state_dict=_state_dict(empty, sources, swap.weights),
        quantization_config=StoredConfig(swap.weights, _has_numbered_experts(tensors)),
        dtype=dtype,
        ignore_mismatched_sizes=True,  # For `check_loaded` to report.
        output_loading_info=True,
        **options,
    )
    _whole.check_loaded(report, sources, layers)
    swap.finish(model, LayerMaker(dtype, keywords.device or model.device, quantize_input, pack))
    model.name_or_path = model.config.name_or_path = os.fspath(path)
    return cast(PreTrainedModel, model)
