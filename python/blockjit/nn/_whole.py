"""Checks that a checkpoint and a model account for one another. Each error names a tensor."""

import re
from collections.abc import Collection
from typing import Any, NoReturn

import torch
from transformers import PreTrainedModel

from .._errors import Error, counted
from ._sources import Source
from ._stored import PlainTensor, QuantizedTensor

# Calibration for inputs and for a KV cache, which stay unquantized unless a layer takes the scale.
_ACTIVATION_SCALE = re.compile(
    r"(\.(q|k|v|kv|prob|output|activation)_(scale|zero_point)|[._]input(_global)?_scale"
    r"|_proj\.[kv]_bias)$"
)


def _reject(problem: str) -> NoReturn:
    raise Error(problem, "bad_file")


def is_activation_scale(name: str) -> bool:
    return _ACTIVATION_SCALE.search(name) is not None


def takes_every_quantized_layer(model: PreTrainedModel, sources: dict[str, list[Source]]) -> bool:
    """Whether the model has each one, or its class says to ignore it."""
    ignored = model._keys_to_ignore_on_load_unexpected or ()
    return all(
        any(re.search(pattern, target) for pattern in ignored)
        for target in sources.keys() - model.state_dict().keys()
        if any(isinstance(source.stored, QuantizedTensor) for source in sources[target])
    )


def _check_experts(target: str, tensor: torch.Tensor, sources: list[Source]) -> None:
    """transformers stacks whichever experts there are, whatever their numbers."""
    numbered = [each for each in sources if each.expert is not None]
    if not numbered or numbered[0].converter is None:
        return
    patterns = numbered[0].converter.source_patterns
    count = 1 + max(each.expert or 0 for each in numbered)
    if tensor.ndim == 3 and len(numbered[0].converter.target_patterns) == 1:
        for each in numbered:
            if (each.expert or 0) >= len(tensor):
                experts = counted(len(tensor), "expert")
                _reject(f"there is a {each.stored.name}, but the model has {experts}")
        count = len(tensor)
    present = {(each.part, each.expert) for each in numbered}
    for part, example in {each.part: each for each in numbered}.items():
        for expert in range(count):
            if (part, expert) not in present:
                _reject(f"the checkpoint lacks {example.name_of_expert(expert)}")
    for part, pattern in enumerate(patterns):
        if (part, 0) not in present and len(patterns) == 2:
            _reject(f"the checkpoint lacks {pattern}, for {target}")


def check_sources(model: PreTrainedModel, sources: dict[str, list[Source]]) -> None:
    """Before loading: what transformers would take in silence."""
    for target, tensor in model.state_dict().items():
        seen: dict[tuple[int, int | None], Source] = {}
        for source in sources.get(target, []):
            stored, first = source.stored, sources[target][0]
            other = seen.setdefault((source.part, source.expert), source)
            if source.converter is not first.converter:
                other = first
            is_numbered = source.converter and "*" in source.converter.source_patterns[source.part]
            if other is not source and (other.converter is not source.converter or not is_numbered):
                _reject(f"both {other.stored.name} and {stored.name} are the model's {target}")
            if isinstance(stored, PlainTensor) and tensor.is_floating_point() > stored.is_float:
                _reject(f"{stored.name} is {stored.dtype_name}, but the model has floats there")
        _check_experts(target, tensor, sources.get(target, []))


def check_loaded(
    report: dict[str, Any], sources: dict[str, list[Source]], layers: Collection[str]
) -> None:
    """`report` is transformers', which leaves out what the model's class says to ignore.

    `layers` has the names of the checkpoint's quantized layers.
    """
    if missing := sorted(report["missing_keys"]):
        count = f"{len(missing)} tensors, such as " if len(missing) > 1 else ""
        _reject(f"the checkpoint lacks {count}{missing[0]}")
    for target, stored_shape, shape in sorted(report["mismatched_keys"]):
        _reject(f"{target} is {list(stored_shape)}, but by config.json, it is {list(shape)}")
    unexpected = set(report["unexpected_keys"])
    used = [each.stored.name for target in sources.keys() - unexpected for each in sources[target]]
    # A scale in a part that the model lacks altogether, such as a vision tower, changes nothing.
    modules = {name[: dot.start()] for name in used for dot in re.finditer(r"\.", name)}
    for target in sorted(unexpected):
        for source in sources.get(target, []):
            owner, _, last = source.stored.name.rpartition(".")
            if isinstance(source.stored, QuantizedTensor):
                _reject(
                    f"{source.stored.layer} is a quantized layer that the model does not have. "
                    "Check config.json and model_class"
                )
            if ("scale" in last and owner in modules) or (owner in layers and last != "bias"):
                _reject(f"{source.stored.name} is in no quantized layer, and the model has none")


def check_f16(model: PreTrainedModel, sources: dict[str, list[Source]]) -> None:
    """An infinity that the file itself has, as in a mask, is no overflow."""
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.dtype != torch.float16 or not (count := int(tensor.isinf().sum())):
            continue
        stored = [source.stored for source in sources.get(name, [])]
        plain = (each.read() for each in stored if isinstance(each, PlainTensor))
        is_computed = not stored and not isinstance(tensor, torch.nn.Parameter)
        if not is_computed and count > sum(int(each.isinf().sum()) for each in plain):
            raise Error(f"{name} overflows float16. Pass dtype=torch.bfloat16")
