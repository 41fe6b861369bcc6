"""What `--quantization blockjit` selects in vLLM."""

from typing import Any

import torch
import vllm
from vllm.model_executor.layers.quantization import register_quantization_config
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig

NAME = "blockjit"
SUPPORTED_VLLM = "0.32"


def _check_version() -> None:
    if not vllm.__version__.startswith(f"{SUPPORTED_VLLM}."):
        raise ValueError(
            f"blockjit works with vLLM {SUPPORTED_VLLM}.x, but this is vLLM {vllm.__version__}. "
            "vLLM's plugin interfaces change between releases, so install that version"
        )


def _install_loader() -> None:
    from ._loader import install

    install()


class Config(QuantizationConfig):
    """It holds no scheme. Each layer's format is read from the checkpoint as the model loads."""

    def __init__(self) -> None:
        _check_version()
        super().__init__()
        _install_loader()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker process gets its config as a pickle, before it chooses a loader."""
        self.__dict__.update(state)
        _install_loader()

    def get_name(self) -> str:
        return NAME

    def get_supported_act_dtypes(self) -> list[torch.dtype]:
        return [torch.bfloat16, torch.float16, torch.float32]

    @classmethod
    def get_min_capability(cls) -> int:
        return 80

    @staticmethod
    def get_config_filenames() -> list[str]:
        _check_version()
        return []

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Config":
        return cls()

    @classmethod
    def override_quantization_method(
        cls, hf_quant_cfg: dict[str, Any], user_quant: str | None, *_: object, **__: object
    ) -> str | None:
        """Every version of vLLM asks this about every quantized model, with its own arguments."""
        if user_quant != NAME:
            return None
        _check_version()
        return NAME

    def maybe_update_config(self, model_name: str, hf_config: Any, **_: object) -> None:
        """Models such as gpt-oss choose their loading code by the scheme. Ours must see none."""
        for config in (hf_config, hf_config.get_text_config()):
            scheme = getattr(config, "quantization_config", None)
            if scheme is not None and scheme.get("quant_method") != NAME:
                # The scheme stays in the config, whose hash names vLLM's cache of compiled graphs.
                config.quantization_config = {"quant_method": NAME, "scheme": scheme}

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> object:
        from ._methods import method_for

        return method_for(self, layer)


def register() -> None:
    """The entry point that vLLM calls."""
    register_quantization_config(NAME)(Config)
