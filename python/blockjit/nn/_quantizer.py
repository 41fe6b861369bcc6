"""The quantizer that hides from transformers the weights that we load ourselves."""

from collections.abc import Iterable
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import MODULES_TO_PATCH_FOR_QUANTIZATION, HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

METHOD = "blockjit"


def unstack_experts(model: PreTrainedModel) -> None:
    """For checkpoints with a layer for each expert, where transformers does not stack those as it
    loads, but has another module for them. Llama 4 is such a model."""
    for name, module in list(model.named_modules()):
        if patch := MODULES_TO_PATCH_FOR_QUANTIZATION.get(type(module).__name__):
            dtype = next(module.parameters()).dtype
            with torch.device("meta"):
                unstacked: Any = patch["module_name"]
                model.set_submodule(name, unstacked(model.config.get_text_config()).to(dtype))


@register_quantization_config(METHOD)
class Config(QuantizationConfigMixin):
    def __init__(
        self,
        hidden_weights: Iterable[str] = (),
        unstacks_experts: bool = False,
        quant_method: Any = METHOD,  # noqa: ANN401
    ) -> None:
        self.quant_method = quant_method
        self.hidden_weights = list(hidden_weights)
        self.unstacks_experts = unstacks_experts


@register_quantizer(METHOD)
class Quantizer(HfQuantizer):
    quantization_config: Config

    def _process_model_before_weight_loading(self, model: Any, **_: object) -> None:  # noqa: ANN401
        if self.quantization_config.unstacks_experts:
            unstack_experts(model)
        for name in self.quantization_config.hidden_weights:
            owner, _dot, own = name.rpartition(".")
            module, parameter = model.get_submodule(owner), model.get_parameter(name)
            # As a plain attribute it is not loaded, but the model's own set-up still finds it.
            delattr(module, own)
            setattr(module, own, parameter.detach())
        self.quantization_config.hidden_weights = []

    def is_serializable(self) -> bool:
        return False

    @property
    def is_trainable(self) -> bool:
        """Adapters can train over the quantized layers."""
        return True

    @property
    def is_compileable(self) -> bool:
        return True
