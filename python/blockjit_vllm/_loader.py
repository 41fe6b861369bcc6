"""Loads a model: we read the checkpoint, and the model's own code says where each tensor goes."""

import functools
import gc
import re
import time
from collections.abc import Iterator
from typing import Any

import torch
from blockjit import ArgumentError, Error
from blockjit.nn._stored import QuantizedTensor, stored_tensors
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from vllm.config import get_current_vllm_config
from vllm.logger import init_logger
from vllm.model_executor.model_loader import DefaultModelLoader, register_model_loader
from vllm.model_executor.model_loader.weight_utils import download_weights_from_hf

from ._config import NAME
from ._methods import Method
from ._options import LOAD_FORMAT
from ._origins import Watcher
from ._stand_in import StandIn

# vLLM shows only the loggers that are under its own.
_logger = init_logger(f"vllm.{NAME}")

# Calibration for activations that stay unquantized. Those of a KV cache are passed on.
_UNUSED_SCALE = re.compile(r"([._]input(_global)?_scale|\.output_scale|_proj\.[kv]_bias)$")
_QUARK_KV_SCALE = re.compile(r"\.([kv])_proj\.output_scale$")


@functools.cache
def install() -> None:
    """A quantization cannot choose a loader, so this takes the place of vLLM's default one. That
    happens only in a process whose user has asked for blockjit."""
    register_model_loader(LOAD_FORMAT)(Loader)


class Loader(DefaultModelLoader):
    """For a model that does not use blockjit, it does what the default loader does."""

    def load_weights(self, model: torch.nn.Module, model_config: Any) -> None:
        if model_config.quantization != NAME:
            super().load_weights(model, model_config)
            return
        layers: dict[str, Any] = {
            name: module
            for name, module in model.named_modules()
            if isinstance(getattr(module, "quant_method", None), Method)
        }
        dropped = self._load_layers(model, model_config, layers)
        gc.collect()
        for name, storage in dropped.items():
            if not storage.expired():  # type: ignore[no-untyped-call]
                raise Error(
                    f"blockjit: the model's code keeps a view of {name}, so that layer cannot be "
                    "quantized. Convert the model again, and skip it"
                )
        quantized = sum(isinstance(layer.quant_method, Method) for layer in layers.values())
        _logger.info("blockjit runs %d of this rank's %d layers", quantized, len(layers))

    def _load_layers(
        self,
        model: torch.nn.Module,
        model_config: Any,
        layers: dict[str, Any],
    ) -> dict[str, StorageWeakRef]:
        """Returns the memory of each weight that a layer of ours has replaced."""
        watcher = Watcher()
        for layer in layers.values():
            for name in layer.quant_method.weight_names:
                watcher.watch(getattr(layer, name))
        with watcher:
            super().load_weights(model, model_config)
        dropped: dict[str, StorageWeakRef] = {}
        for name, layer in layers.items():
            dropped |= _finish(name, layer, watcher)
        return dropped

    def get_all_weights(self, model_config: Any, model: Any) -> Iterator[tuple[str, Tensor]]:
        if model_config.quantization != NAME:
            yield from super().get_all_weights(model_config, model)
            return
        tensors = stored_tensors(self._checkpoint(model_config, model))
        if not any(isinstance(each, QuantizedTensor) for each in tensors):
            raise ArgumentError(
                f"blockjit: {model_config.model} is not quantized. Convert it first, as in "
                "`blockjit convert MODEL FOLDER --to fp8`"
            )
        self.counter_before_loading_weights = time.perf_counter()
        dtype = model_config.dtype

        @functools.lru_cache(maxsize=1)  # A stack's values may be wanted once for each expert.
        def values_of(stored: QuantizedTensor) -> Tensor:
            _logger.info("blockjit dequantizes %s, since the model needs its values", stored.name)
            return stored.dequantize(dtype)

        # As in a safetensors file. Some models need each module's tensors to come together.
        for stored in sorted(tensors, key=lambda each: each.name):
            if isinstance(stored, QuantizedTensor):
                yield stored.name, StandIn.of(stored, dtype, functools.partial(values_of, stored))
                continue
            name = _QUARK_KV_SCALE.sub(r".\1_proj.\1_scale", stored.name)
            if not _UNUSED_SCALE.search(name):
                yield name, stored.read()
        for source in getattr(model, "secondary_weights", ()):
            yield from self._get_weights_iterator(source)

    def _checkpoint(self, model_config: Any, model: Any) -> str:
        """Its folder, or its one file. It is downloaded if the model is a Hub id."""
        name, revision = model_config.model, model_config.revision
        patterns = getattr(model, "allow_patterns_overrides", None)
        folder, files, _, _ = self._prepare_weights(name, None, revision, False, patterns)
        if folder != name:
            # vLLM puts the configs in the default cache, even if the weights go to another folder.
            download_weights_from_hf(name, self.load_config.download_dir, ["*.json"], revision)
        chosen: str = files[0] if len(files) == 1 else folder
        return chosen


def _finish(name: str, layer: Any, watcher: Watcher) -> dict[str, StorageWeakRef]:
    method = layer.quant_method
    device = torch.device(get_current_vllm_config().device_config.device)
    weights = {f"{name}.{own}": getattr(layer, own) for own in method.weight_names}
    watched = {own: found for own, each in weights.items() if (found := watcher.origins_of(each))}
    for own, origins in watched.items():
        if (index := origins.first_unwritten()) is not None:
            raise Error(f"blockjit: the checkpoint has nothing for {own}{index}", "bad_file")
    if len(watched) == len(weights) and any(each.has_codes for each in watched.values()):
        method.finish(layer, device, *watched.values())
        return {own: StorageWeakRef(each.untyped_storage()) for own, each in weights.items()}  # type: ignore[no-untyped-call]
    for origins in watched.values():
        origins.use_values()
    for weight in weights.values():
        weight.data = weight.data.to(device)
    layer.quant_method = method.unquantized_method()
    return {}
