from os import PathLike
from typing import TYPE_CHECKING, Any

import torch

from .._errors import ArgumentError
from .._formats import InputQuantization, check_quantize_input

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def load_model(
    path: str | PathLike[str],
    *,
    dtype: torch.dtype | str | None = None,
    device: str | torch.device = "cpu",
    quantize_input: InputQuantization = False,
    pack: bool = True,
    model_class: Any = None,  # noqa: ANN401
) -> "PreTrainedModel":
    """Loads a quantized checkpoint's folder into a transformers model, ready for inference.

    Each quantized layer becomes a `Linear`, and each layer's experts an `Experts`. They take
    `quantize_input`, and are packed on the CPU if `pack`. `dtype` is that of the activations and of
    the other weights, and by default the config's. `model_class` is by default
    `transformers.AutoModelForCausalLM`, or `AutoModelForImageTextToText` where only that can hold
    the checkpoint. On the CPU, unquantized 16-bit layers such as the head run on our kernels too.

    A layer whose values the model needs, such as a tied head, is dequantized instead. It is an
    error if the model lacks a quantized layer of the checkpoint, or the checkpoint a parameter.
    """
    check_quantize_input("load_model", quantize_input)
    if quantize_input == "int8" and torch.device(device).type != "cpu":
        raise ArgumentError(f"load_model: device is {device}, but int8 inputs run only on the CPU")
    # Importing transformers takes seconds, and `Linear` does not need it.
    from ._transformers import load

    return load(path, dtype, torch.device(device), quantize_input, pack, model_class)
