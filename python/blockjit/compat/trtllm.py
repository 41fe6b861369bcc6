"""In place of TensorRT-LLM's FP4 ops, `torch.ops.trtllm`, and its `Linear`."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError
from .._formats import parse
from .._module import QuantizedModule, check_width
from . import _fp4

__all__ = [
    "Linear",
    "QuantAlgo",
    "QuantConfig",
    "fp4_gemm",
    "fp4_quantize",
    "nvfp4_block_scale_interleave_reverse",
]

_SWIZZLED = "nvfp4:swizzled"


def fp4_quantize(
    input: Tensor,
    global_scale: Tensor | float | None,
    sf_vec_size: int,
    sf_use_ue8m0: bool = False,
    is_sf_swizzled_layout: bool = True,
) -> tuple[Tensor, Tensor]:
    """uint8 codes [..., K/2] and flat uint8 scales. `global_scale` is about 2688 / amax."""
    format = _fp4.format_of(sf_vec_size, sf_use_ue8m0, is_sf_swizzled_layout)
    codes, scales = _fp4.quantize(input, global_scale, format)
    return codes, scales.flatten()


def fp4_gemm(
    mat1: Tensor,
    mat2: Tensor,
    mat1_scale: Tensor,
    mat2_scale: Tensor,
    alpha: Tensor | float,
    sf_use_ue8m0: bool,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """alpha * mat1 [M, K/2] @ mat2 [N, K/2].T, from swizzled scales. It is float16 by default."""
    format = "mxfp4:swizzled" if sf_use_ue8m0 else _SWIZZLED
    return ops.gemm(
        (mat1, _fp4.scale_bytes("mat1_scale", mat1_scale, format)),
        (mat2, _fp4.scale_bytes("mat2_scale", mat2_scale, format)),
        format,
        a_format=format,
        alpha=_fp4.scalar(alpha, mat1),
        dtype=out_dtype or torch.float16,
    )


def nvfp4_block_scale_interleave_reverse(block_scale: Tensor) -> Tensor:
    """Swizzled scales as row-major ones. Both have the padded shape, [R, C] or [E, R, C]."""
    if block_scale.ndim >= 2 and (block_scale.shape[-2] % 128 or block_scale.shape[-1] % 4):
        raise ArgumentError(
            f"block_scale has shape {list(block_scale.shape)}, but must keep its padding: "
            "rows to a multiple of 128, and columns to a multiple of 4"
        )
    return _fp4.relayout("block_scale", block_scale, _SWIZZLED, "nvfp4")


class QuantAlgo(str, enum.Enum):
    NVFP4 = "NVFP4"


@dataclass
class QuantConfig:
    quant_algo: QuantAlgo | None = None


def _parameter(tensor: Tensor) -> torch.nn.Parameter:
    return torch.nn.Parameter(tensor, requires_grad=False)


def _stored(weights: Mapping[str, Tensor], name: str, *shapes: tuple[int, ...]) -> Tensor:
    if weights.get(name) is None:
        raise ArgumentError(f"load_weights: {name} is missing; there are only {sorted(weights)}")
    # This also reads a slice from safetensors.
    tensor = weights[name][...]
    if tensor.shape not in shapes:
        raise ArgumentError(
            f"load_weights: {name} has shape {list(tensor.shape)}, but must be {list(shapes[0])}"
        )
    if tensor.is_meta:
        raise ArgumentError(f"load_weights: {name} is on meta, so it has no values")
    return tensor


def _global_scale(weights: Mapping[str, Tensor], name: str, may_be_zero: bool = False) -> Tensor:
    scale = _stored(weights, name, (), (1,)).to("cpu", torch.float32)
    value = float(scale)
    if not (2.0**-118 <= value <= 2.0**118 or (may_be_zero and value == 0)):
        raise ArgumentError(f"load_weights: {name} is {value}, but must be from 2^-118 to 2^118")
    return scale


def _need_unquantized(weights: Mapping[str, Tensor], dtype: torch.dtype) -> None:
    if not dtype.is_floating_point or dtype.itemsize == 1:
        found = f"weight is {dtype}"
    elif weights.get("weight_scale") is not None:
        found = "there is a weight_scale"
    else:
        return
    raise ArgumentError(
        f"load_weights: {found}, but a layer with no quant_algo takes only unquantized weights"
    )


class Linear(QuantizedModule):
    """With `QuantAlgo.NVFP4`, it quantizes its input and runs the FP4 GEMM. Otherwise it is plain.

    The output has `dtype`, or if that is None, the input's. A cast such as `.half()` changes
    a `dtype` that is not None.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        dtype: torch.dtype | None = None,
        quant_config: QuantConfig | None = None,
    ) -> None:
        super().__init__()
        algorithm = quant_config.quant_algo if quant_config else None
        if algorithm not in (None, QuantAlgo.NVFP4):
            raise ArgumentError(f"quant_algo is {algorithm}, but must be QuantAlgo.NVFP4 or None")
        self.in_features, self.out_features = in_features, out_features
        self.dtype, self.quant_config = dtype, quant_config
        self.is_quantized = algorithm is not None
        self.bias = _parameter(torch.zeros(out_features, dtype=dtype)) if bias else None
        if not self.is_quantized:
            self.weight = _parameter(torch.zeros(out_features, in_features, dtype=dtype))
            self._castable = ("bias", "weight")
            return
        if in_features % 16:
            raise ArgumentError(f"in_features is {in_features}, but NVFP4 needs a multiple of 16")
        rows, cols = parse(_SWIZZLED).scales_shape(out_features, in_features)
        self.weight = _parameter(torch.zeros(out_features, in_features // 2, dtype=torch.uint8))
        self.weight_scale = _parameter(torch.zeros(rows * cols, dtype=torch.uint8))
        self.input_scale = _parameter(torch.ones(1, dtype=torch.float32))
        self.alpha = _parameter(torch.ones(1, dtype=torch.float32))

    def load_weights(self, weights: Sequence[Mapping[str, Tensor]]) -> None:
        """Copies ModelOpt's tensors for one layer. After an error, the layer is as it was."""
        if isinstance(weights, Mapping) or len(weights) != 1:
            raise ArgumentError("load_weights: weights must be a list of one layer's dict")
        if any(each.is_meta for each in self.parameters()):
            raise ArgumentError(
                "load_weights: the layer is on meta, which holds no values. Call to_empty() first"
            )
        loaded = {"weight": _stored(weights[0], "weight", self.weight.shape)}
        if self.bias is not None:
            loaded["bias"] = _stored(weights[0], "bias", self.bias.shape)
        if self.is_quantized:
            loaded["weight"] = _fp4.code_bytes("load_weights: weight", loaded["weight"])
            loaded |= self._scales_of(weights[0])
        else:
            _need_unquantized(weights[0], loaded["weight"].dtype)
        with torch.no_grad():
            for name, tensor in loaded.items():
                self.get_parameter(name).copy_(tensor)

    def _scales_of(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        blocks = _stored(weights, "weight_scale", (self.out_features, self.in_features // 16))
        blocks = _fp4.scale_bytes("load_weights: weight_scale", blocks, "nvfp4")
        swizzled = _fp4.relayout("load_weights: weight_scale", blocks, "nvfp4", _SWIZZLED)
        of_input = _global_scale(weights, "input_scale")
        # amax / 2688 is 0 for weights that are all zero.
        of_weights = _global_scale(weights, "weight_scale_2", may_be_zero=True)
        return {
            "weight_scale": swizzled.flatten(),
            "input_scale": 1 / of_input,
            "alpha": of_input * of_weights,
        }

    def _stored_dtypes(self) -> dict[str, torch.dtype]:
        if not self.is_quantized:
            return {}
        return {"weight": torch.float4_e2m1fn_x2, "weight_scale": torch.float8_e4m3fn}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> QuantizedModule:
        if self.dtype is not None:
            self.dtype = fn(self.weight.new_empty(0, dtype=self.dtype)).dtype
        return super()._apply(fn, recurse)

    def forward(self, input: Tensor) -> Tensor:
        check_width(input, self.in_features)
        if not self.is_quantized:
            return torch.nn.functional.linear(input, self.weight, self.bias)
        return ops.gemm(
            ops.quantize(input, _SWIZZLED, encode_scale=self.input_scale),
            (self.weight, self.weight_scale),
            _SWIZZLED,
            a_format=_SWIZZLED,
            bias=self.bias,
            alpha=self.alpha,
            dtype=self.dtype or input.dtype,
        )
