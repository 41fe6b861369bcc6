"""Which class of transformers holds a checkpoint, and a model of it that takes no memory."""

import copy
from typing import Any

import torch
import transformers
from transformers import PreTrainedConfig, PreTrainedModel

from .._errors import Error


def _named_classes(config: PreTrainedConfig, trusts_code: bool) -> list[Any]:
    """Those in `architectures`. A class in the checkpoint's own code comes as its `AutoModel`."""
    found = []
    auto_map = getattr(config, "auto_map", None) or {}
    for name in config.architectures or ():
        remote = [auto for auto, path in auto_map.items() if str(path).endswith(f".{name}")]
        own = getattr(transformers, name, None)
        is_own = getattr(own, "config_class", None) is type(config)
        if remote and (trusts_code or not is_own):
            found.append(getattr(transformers, remote[0]))
        elif is_own:
            found.append(own)
    return found


def _implied_classes(config: PreTrainedConfig) -> list[Any]:
    """The `AutoModel` classes that have a model of the config's type."""
    autos: list[Any] = [transformers.AutoModelForCausalLM]
    if config.is_encoder_decoder:
        autos = [transformers.AutoModelForSeq2SeqLM, transformers.AutoModelForSpeechSeq2Seq]
    autos.append(transformers.AutoModelForImageTextToText)
    return [auto for auto in autos if type(config) in auto._model_mapping]


def candidate_classes(config: PreTrainedConfig, trusts_code: bool) -> list[Any]:
    """The first of these that has every quantized layer is the one to load."""
    named = _named_classes(config, trusts_code)
    reads_images = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(config), None)
    # A model that also reads images loads as its language model, if only that part is quantized.
    if named and (named[0] is not reads_images or config.is_encoder_decoder):
        return named
    if implied := _implied_classes(config):
        return implied
    raise Error(
        f"load_model: the config's architectures are {config.architectures}, which name no class "
        f"of transformers for a {config.model_type} model. Pass model_class"
    )


def without_quantization(config: PreTrainedConfig) -> PreTrainedConfig:
    """A copy that has no quantization entry, in itself or in the configs that it holds."""
    plain = copy.deepcopy(config)
    pending = [plain]
    for each in pending:
        vars(each).pop("quantization_config", None)
        pending += [inner for inner in vars(each).values() if isinstance(inner, PreTrainedConfig)]
    return plain


def empty_model(
    model_class: Any,  # noqa: ANN401
    config: PreTrainedConfig,
    dtype: torch.dtype,
    **keywords: Any,  # noqa: ANN401
) -> PreTrainedModel:
    """It shows where each tensor belongs. `keywords` are those of `from_config`."""
    build = getattr(model_class, "from_config", None) or model_class._from_config
    with torch.device("meta"):
        model: PreTrainedModel = build(without_quantization(config), dtype=dtype, **keywords)
    return model
