"""TensorRT-LLM's `Linear` and its configuration, for one rank."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import ops
from .._errors import ArgumentError
from .._formats import parse
from .._module import QuantizedModule, check_alpha, check_width
from . import _fp4
from ._keywords import cannot_honour

_SWIZZLED = "nvfp4:swizzled"


class QuantAlgo(str, enum.Enum):
    NVFP4 = "NVFP4"


@dataclass
class QuantConfig:
    quant_algo: QuantAlgo | None = None
    group_size: int | None = 128
    has_zero_point: bool = False
    pre_quant_scale: bool = False
    # These describe other algorithms, or other parts of a model, and a layer reads none of them.
    kv_cache_quant_algo: object = None
    smoothquant_val: float = 0.5
    clamp_val: list[float] | None = None
    use_meta_recipe: bool = False
    exclude_modules: list[str] | None = None
    mamba_ssm_cache_dtype: str | None = None
    mamba_ssm_stochastic_rounding: bool = False
    mamba_ssm_philox_rounds: int = 10


def _is_nvfp4(config: QuantConfig | None) -> bool:
    if config is None or config.quant_algo is None:
        return False
    if config.quant_algo != QuantAlgo.NVFP4:
        raise cannot_honour("quant_algo", config.quant_algo, "it must be QuantAlgo.NVFP4 or None")
    # 128 is the field's default, which NVFP4 does not read.
    if config.group_size not in (None, 16, 128):
        raise cannot_honour("group_size", config.group_size, "NVFP4's blocks are 16 wide")
    for name in ("has_zero_point", "pre_quant_scale"):
        if getattr(config, name):
            raise cannot_honour(name, True, "it does not run AWQ's layers")
    return True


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

    __module__ = "blockjit.compat.trtllm"

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        dtype: torch.dtype | None = None,
        quant_config: QuantConfig | None = None,
        *,
        skip_create_weights_in_init: bool = False,
        # Each of these is an error unless it leaves the layer a plain one.
        mapping: object = None,
        override_tp_sharding: object = None,
        weights_loading_config: object = None,
        lora: object = None,
        force_dynamic_quantization: bool = False,
        nvfp4_allowed_backends: Sequence[str] | None = None,
        # These change nothing on one rank, with one layer's weights.
        tensor_parallel_mode: object = None,
        gather_output: bool = False,
        reduce_output: bool = True,
        allreduce_strategy: object = None,
        enable_gemm_allreduce_fusion: bool = True,
        fused_weight_shard_indices_mapping: object = None,
        # These choose among TensorRT-LLM's kernels.
        use_custom_cublas_mm: bool = False,
        use_cute_dsl_bf16_gemm: bool = False,
        use_cute_dsl_blockscaling_mm: bool = False,
        use_cute_dsl_nvfp4_swiglu_blackwell: bool = False,
        disable_deep_gemm: bool = False,
        locality_domain_policy: object = None,
        enable_locality_domain_bf16_linear: bool = False,
    ) -> None:
        super().__init__()
        if mapping is not None and getattr(mapping, "tp_size", None) != 1:
            raise cannot_honour("mapping", mapping, "its tp_size must be 1")
        if override_tp_sharding is not None:
            raise cannot_honour("override_tp_sharding", override_tp_sharding, "there is one rank")
        mode = getattr(weights_loading_config, "weight_mode", None)
        if weights_loading_config is not None and mode != "vanilla":
            raise cannot_honour(
                "weights_loading_config", weights_loading_config, "it does not fuse layers"
            )
        if lora is not None:
            raise cannot_honour("lora", lora, "add the adapter's output yourself")
        if force_dynamic_quantization:
            raise cannot_honour(
                "force_dynamic_quantization", True, "it uses the stored input_scale"
            )
        if "marlin" in (nvfp4_allowed_backends or ()):
            raise cannot_honour(
                "nvfp4_allowed_backends",
                nvfp4_allowed_backends,
                "Marlin leaves the input unquantized. For that, use blockjit.nn.Linear",
            )
        self.in_features, self.out_features, self.has_bias = in_features, out_features, bias
        self.dtype, self.quant_config = dtype, quant_config
        if not skip_create_weights_in_init:
            self.create_weights()

    @property
    def _weights_created(self) -> bool:
        return hasattr(self, "weight")

    def create_weights(self) -> None:
        """Makes the parameters, by `quant_config` as it is now, unless they exist."""
        if self._weights_created:
            return
        in_features, out_features, dtype = self.in_features, self.out_features, self.dtype
        self.is_quantized = _is_nvfp4(self.quant_config)
        self.bias = _parameter(torch.zeros(out_features, dtype=dtype)) if self.has_bias else None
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

    def load_weights(
        self, weights: Sequence[Mapping[str, Tensor]], allow_partial_loading: bool = False
    ) -> None:
        """Copies ModelOpt's tensors for one layer. After an error, the layer is as it was."""
        if allow_partial_loading:
            raise cannot_honour("allow_partial_loading", True, "pass all of a layer's tensors")
        if not self._weights_created:
            raise ArgumentError(
                "load_weights: the layer has no weights. Call create_weights() first"
            )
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
        if weights.get("pre_quant_scale") is not None:
            raise ArgumentError("load_weights: there is a pre_quant_scale, which it cannot apply")
        blocks = _stored(weights, "weight_scale", (self.out_features, self.in_features // 16))
        blocks = _fp4.scale_bytes("load_weights: weight_scale", blocks, "nvfp4")
        swizzled = _fp4.relayout("load_weights: weight_scale", blocks, "nvfp4", _SWIZZLED)
        of_input = _global_scale(weights, "input_scale")
        # amax / 2688 is 0 for weights that are all zero.
        of_weights = _global_scale(weights, "weight_scale_2", may_be_zero=True)
        check_alpha("load_weights", float(of_input) * float(of_weights))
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
        if not self._weights_created:
            return self
        if self.dtype is not None:
            self.dtype = fn(self.weight.new_empty(0, dtype=self.dtype)).dtype
        return super()._apply(fn, recurse)

    def forward(
        self,
        input: Tensor,
        *,
        all_reduce_params: object = None,
        lora_params: object = None,
        layer_idx: int | None = None,
    ) -> Tensor:
        """`lora_params` and `layer_idx` are for a layer that has a `lora`, which this cannot."""
        if getattr(all_reduce_params, "fusion_op", 0):
            raise cannot_honour("all_reduce_params", all_reduce_params, "it fuses no other op")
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
