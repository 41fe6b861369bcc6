"""Sorts the keywords of `from_pretrained` by the step of `load_model` that honours them."""

from typing import Any

import torch

from .._errors import ArgumentError
from .._hub import DOWNLOAD_OPTIONS

# transformers acts on these itself, whoever reads the weights.
_FOR_TRANSFORMERS = (
    "attn_implementation",
    "experts_implementation",
    "device_map",
    "max_memory",
    "use_kernels",
    "kernels_mode",
    "allow_all_kernels",
    "key_mapping",
    "generation_config",
)
# Any value of these holds already, since nothing is unpickled or mapped.
_ALWAYS_MET = ("weights_only", "low_cpu_mem_usage", "disable_mmap")

_ONE_DEVICE = "the model goes whole on one device"
_OWN_FILES = "it reads the checkpoint's usual safetensors files"
# Each is an error unless it is None or False.
_REFUSED = {
    "quantization_config": "the checkpoint says how it is quantized. To quantize a bf16 one, pass "
    "a BlockjitConfig to from_pretrained",
    "ignore_mismatched_sizes": "it loads a checkpoint whole or not at all",
    "output_loading_info": "it returns only the model, and raises if a tensor is missing",
    "code_revision": "the model's code comes from the same revision as its weights",
    "proxies": "set HTTPS_PROXY in the environment instead",
    **dict.fromkeys(("state_dict", "gguf_file", "variant", "from_tf", "from_flax"), _OWN_FILES),
    **dict.fromkeys(("tp_plan", "tp_size", "distributed_config", "device_mesh"), _ONE_DEVICE),
    **dict.fromkeys(("offload_folder", "offload_buffers", "offload_state_dict"), _ONE_DEVICE),
    **dict.fromkeys(("fusion_config", "kernel_config"), "its own layers replace the model's"),
    **dict.fromkeys(("adapter_kwargs", "adapter_name"), "it applies no adapter"),
}


def _take(keywords: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    taken = {name: keywords.pop(name, None) for name in names}
    return {name: value for name, value in taken.items() if value is not None}


def _checked_dtype(given: object) -> torch.dtype | None:
    if given is None or given == "auto":
        return None
    dtype = getattr(torch, given, None) if isinstance(given, str) else given
    if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point:
        raise ArgumentError(f"load_model: dtype is {given!r}, but must be a float type or 'auto'")
    return dtype


class Keywords:
    def __init__(
        self,
        dtype: torch.dtype | str | None,
        device: str | torch.device | None,
        given: dict[str, Any],
    ) -> None:
        rest = dict(given)
        for name, value in _take(rest, tuple(_REFUSED)).items():
            if value is not False:
                raise ArgumentError(f"load_model does not take {name}: {_REFUSED[name]}")
        if rest.pop("use_safetensors", None) is False:
            raise ArgumentError(f"load_model does not take use_safetensors=False: {_OWN_FILES}")
        _take(rest, _ALWAYS_MET)

        older_name = rest.pop("torch_dtype", None)
        self.dtype = _checked_dtype(older_name if dtype is None else dtype)
        """None for the config's."""
        self.for_download = _take(rest, (*DOWNLOAD_OPTIONS, "subfolder"))
        self.for_code = _take(rest, ("trust_remote_code",))
        self.for_transformers = _take(rest, _FOR_TRANSFORMERS)
        self.config = rest.pop("config", None)
        self.rest = rest
        """Changes to the config, and arguments of the model's constructor."""
        has_map = "device_map" in self.for_transformers
        if device is not None and has_map:
            raise ArgumentError("load_model: device and device_map are both given. Pass one")
        self.device = None if has_map else torch.device("cpu" if device is None else device)
