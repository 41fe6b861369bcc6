"""What transformers' quantizer interface sees of us, for `from_pretrained` and for `load_model`."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._errors import ArgumentError
from .._formats import InputQuantization, check_quantize_input
from ._layers import LayerMaker
from ._quantizing import plan_swap
from ._saving import checkpoint_of
from ._swap import Swap, hide, unstack_experts

METHOD = "blockjit"
_FORMATS = ("fp8", "nvfp4", "mxfp4")


@register_quantization_config(METHOD)
class BlockjitConfig(QuantizationConfigMixin):
    """As `from_pretrained`'s `quantization_config`, it quantizes the model as that loads it.

    `format` is "fp8", "nvfp4" or "mxfp4". The layers and their codes are those that `convert`
    gives, and `skip` has globs of more layers to leave alone, by their names in the checkpoint.
    `quantize_input` and `pack` are as for `load_model`.
    """

    __module__ = "blockjit.nn"

    def __init__(
        self,
        format: str = "fp8",
        *,
        quantize_input: InputQuantization = False,
        pack: bool = True,
        skip: str | Iterable[str] = (),
        quant_method: Any = METHOD,  # noqa: ANN401
    ) -> None:
        check_quantize_input("BlockjitConfig", quantize_input)
        if not isinstance(format, str) or format.lower() not in _FORMATS:
            raise ArgumentError(
                f"BlockjitConfig: format is {format!r}, but must be 'fp8', 'nvfp4' or 'mxfp4'"
            )
        self.quant_method, self.format = quant_method, format.lower()
        self.quantize_input, self.pack = quantize_input, pack
        self.skip = [skip] if isinstance(skip, str) else list(skip)
        if self.format == "nvfp4" and quantize_input and quantize_input != "int8":
            raise ArgumentError(
                "BlockjitConfig: quantize_input is True, but nvfp4 inputs need scales from a "
                "calibration. Pass quantize_input='int8'"
            )


class StoredConfig(QuantizationConfigMixin):
    """`load_model` has chosen the weights to hide, and will replace their modules itself."""

    def __init__(self, hidden_weights: Iterable[str], unstacks_experts: bool) -> None:
        self.quant_method: Any = METHOD
        self.hidden_weights = sorted(hidden_weights)
        self.unstacks_experts = unstacks_experts


def _check_one_device(device_map: object) -> None:
    devices = {str(each) for each in device_map.values()} if isinstance(device_map, dict) else set()
    if len(devices) > 1 or devices & {"disk", "meta"}:
        raise ArgumentError(
            f"device_map puts the model on {' and '.join(sorted(devices))}, but blockjit needs it "
            "whole on one CPU or GPU"
        )


@register_quantizer(METHOD)
class Quantizer(HfQuantizer):
    quantization_config: BlockjitConfig | StoredConfig

    # These are set only while a model loads, so that it can be copied and pickled afterwards.
    _files: list[str] | None = None
    _swap: Swap | None = None

    def validate_environment(self, *_: object, device_map: object = None, **__: object) -> None:
        if self.pre_quantized:
            raise ArgumentError(
                "the config's quantization_config has the method 'blockjit', which no checkpoint "
                "has. Remove it, and pass a BlockjitConfig to from_pretrained"
            )
        _check_one_device(device_map)

    def _process_model_before_weight_loading(self, model: Any, **given: Any) -> None:  # noqa: ANN401
        config, self._dtype = self.quantization_config, model.config.dtype
        if isinstance(config, StoredConfig):
            if config.unstacks_experts:
                unstack_experts(model)
            hide(model, config.hidden_weights)
            config.hidden_weights = []
            return
        if getattr(model.config, "distributed_config", None) is not None:
            raise ArgumentError("BlockjitConfig: the model cannot be cut among ranks as it loads")
        self._files = given["checkpoint_files"] or []

    def update_weight_conversions(self, weight_conversions: Any, model: Any) -> Any:  # noqa: ANN401
        """This is where transformers shows how it will rename the tensors, with any `key_mapping`.
        So only here can the checkpoint's weights be matched to the model's."""
        config, files, self._files = self.quantization_config, self._files, None
        if isinstance(config, BlockjitConfig) and files is not None:
            self._swap = plan_swap(model, weight_conversions, files, config.format, config.skip)
            hide(model, self._swap.weights)
            # transformers would report them, with or without the prefix of the base model.
            names = [w.removeprefix(f"{model.base_model_prefix}.") for w in self._swap.weights]
            model._keys_to_ignore_on_load_unexpected = {
                *(model._keys_to_ignore_on_load_unexpected or ()),
                rf"(^|\.)({'|'.join(map(re.escape, names))})$",
            }
        return weight_conversions

    def _process_model_after_weight_loading(self, model: Any, **_: object) -> None:  # noqa: ANN401
        _check_one_device(getattr(model, "hf_device_map", None))  # As "auto" has turned out.
        config, swap, self._swap = self.quantization_config, self._swap, None
        if isinstance(config, BlockjitConfig) and swap is not None:
            make = LayerMaker(self._dtype, model.device, config.quantize_input, config.pack)
            swap.finish(model, make)

    def get_state_dict_and_metadata(
        self,
        model: Any,  # noqa: ANN401
    ) -> tuple[dict[str, torch.Tensor] | None, dict[str, str]]:
        """`save_pretrained` calls this first, and then writes the config and these tensors."""
        if getattr(model, "_hf_peft_config_loaded", False):
            return None, {}  # Only the adapter is saved.
        tensors, model.config.quantization_config = checkpoint_of(model)
        model._weight_conversions = []  # The tensors have their names in the file already.
        return tensors, {}

    def is_serializable(self) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        """Adapters can train over the quantized layers."""
        return True

    @property
    def is_compileable(self) -> bool:
        return True
