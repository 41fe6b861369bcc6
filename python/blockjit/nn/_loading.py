from os import PathLike
from typing import TYPE_CHECKING, Any

import torch

from .._formats import InputQuantization, check_quantize_input

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def load_model(
    path: str | PathLike[str],
    *,
    dtype: torch.dtype | str | None = None,
    device: str | torch.device | None = None,
    quantize_input: InputQuantization = False,
    pack: bool = True,
    model_class: Any = None,  # noqa: ANN401
    **keywords: Any,  # noqa: ANN401
) -> "PreTrainedModel":
    """Loads a quantized checkpoint, by its folder or its Hub id, into a transformers model.

    Each quantized layer becomes a `Linear`, and each layer's experts an `Experts`. They take
    `quantize_input`, and are packed if `pack`, which on a GPU needs a `dtype` of bfloat16. `dtype`
    is that of the activations and of the other weights, and by default the config's. `device` is by
    default the CPU, where unquantized 16-bit layers such as the head run on our kernels too.
    `model_class` is by default the one that the config names. The other keywords are those of
    transformers' `from_pretrained`, and one that cannot be honoured is an error.

    A layer whose values the model needs, such as a tied head, is dequantized instead. It is an
    error if the model lacks a quantized layer of the checkpoint, or the checkpoint a parameter.
    """
    check_quantize_input("load_model", quantize_input)
    # Importing transformers takes seconds, and `Linear` does not need it.
    from ._keywords import Keywords
    from ._transformers import load

    return load(path, Keywords(dtype, device, keywords), quantize_input, pack, model_class)
