"""transformers loads all but the quantized layers, which a quantizer of ours hides from it."""

import os
import re
from typing import Any

import torch
import transformers
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .. import _core
from .._errors import ArgumentError, Error
from .._formats import SCALE_DTYPES
from ._linear import Linear
from ._places import Matrix, find_places

_METHOD = "blockjit"


@register_quantization_config(_METHOD)
class _Config(QuantizationConfigMixin):
    def __init__(self, path: str, quant_method: Any = _METHOD) -> None:  # noqa: ANN401
        self.quant_method = quant_method
        self.path = path


@register_quantizer(_METHOD)
class _Quantizer(HfQuantizer):
    quantization_config: _Config

    def _process_model_before_weight_loading(self, model: Any, **_: object) -> None:  # noqa: ANN401
        checkpoint = _core.Checkpoint(self.quantization_config.path)
        self.places = find_places(model, checkpoint)
        for place in self.places.values():
            # As plain attributes they are not loaded, but the model's own set-up still finds them.
            for name, parameter in list(place.module.named_parameters(recurse=False)):
                delattr(place.module, name)
                setattr(place.module, name, parameter.detach())
        expected = {re.sub(r"\d+", r"\\d+", re.escape(name)) for name in self.places}
        model._keys_to_ignore_on_load_unexpected = {
            *(model._keys_to_ignore_on_load_unexpected or ()),
            *(rf"^{name}\." for name in expected),
        }

    def is_serializable(self) -> bool:
        return False

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


def _allocate(dtype: str, shape: list[int]) -> torch.Tensor:
    if dtype == "e2m1":
        return torch.empty((*shape[:-1], shape[-1] // 2), dtype=torch.uint8, device="cpu")
    return torch.empty(shape, dtype=SCALE_DTYPES[dtype], device="cpu")


def load(
    path: str | os.PathLike[str],
    dtype: torch.dtype | None,
    device: torch.device,
    quantize_input: bool,
    pack: bool,
    model_class: Any,  # noqa: ANN401
) -> transformers.PreTrainedModel:
    path = os.fspath(path)
    if not os.path.isfile(os.path.join(path, "config.json")):
        raise Error(f"load_model: {path} is not a folder with a config.json", "bad_file")
    checkpoint = _core.Checkpoint(path)
    layers = checkpoint.quantized_layers()
    if not layers:
        raise ArgumentError(f"load_model: {path} is not quantized. See blockjit.convert")

    config = transformers.AutoConfig.from_pretrained(path)
    config.quantization_config = {"quant_method": _METHOD, "path": path}
    model_class = model_class or transformers.AutoModelForCausalLM
    model, loading = model_class.from_pretrained(
        path, config=config, dtype=dtype or "auto", output_loading_info=True
    )
    if missing := sorted(loading["missing_keys"]):
        raise Error(
            f"load_model: {path} lacks {len(missing)} tensors, such as {missing[0]}", "bad_file"
        )

    def linear(matrix: Matrix) -> Linear:
        tensors = checkpoint.copy_layer(matrix.name, matrix.in_stack, _allocate)
        try:
            layer = Linear(format=layers[matrix.name][0], quantize_input=quantize_input, **tensors)
        except ArgumentError as error:
            raise ArgumentError(f"load_model: {matrix.name}: {error}") from None
        layer.to(device)
        return layer.pack() if pack else layer

    for name, place in vars(model.hf_quantizer).pop("places").items():
        model.set_submodule(name, place.build(linear))
    loaded: transformers.PreTrainedModel = model.to(device).requires_grad_(False).eval()
    return loaded
