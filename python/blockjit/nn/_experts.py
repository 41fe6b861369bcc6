from typing import Any, cast

import torch
from torch import Tensor

from .. import ops
from .._composite_ops import gate_keys
from .._deployment import weights_format
from .._errors import ArgumentError
from .._formats import InputQuantization, check_quantize_input, parse
from ._expert_gradients import ExpertsWithGradients
from ._linear import Scalar, quantize_weight
from ._packable import PackableModule
from ._stacking import stack_released_state

_STACKS = ("gate_up", "down")


class Experts(PackableModule):
    """A layer's experts with frozen weights, called as transformers calls its own.

    `gate_up` [count, 2 * inner, hidden] and `down` [count, hidden, inner] are (codes, scales),
    which it does not copy. The keywords are those of `ops.experts`. `quantize_input` is as for
    `Linear`, and applies to both GEMMs. If it is True, NVFP4 needs `input_encode_scale` and
    `inner_encode_scale`, and each alpha must hold its input's decode scale too.

    It is one call of the `experts` kernel, which a CUDA graph can replay with new routing.
    `backward` gives the gradients of the input, the router's weights and the biases.
    """

    __module__ = "blockjit.nn"
    _castable = ("gate_up_bias", "down_bias")

    gate_up: Tensor
    gate_up_scales: Tensor
    gate_up_bias: Tensor | None
    gate_up_alpha: Tensor | None
    down: Tensor
    down_scales: Tensor
    down_bias: Tensor | None
    down_alpha: Tensor | None
    input_encode_scale: Tensor | None
    inner_encode_scale: Tensor | None

    def __init__(
        self,
        gate_up: tuple[Tensor, Tensor],
        down: tuple[Tensor, Tensor],
        format: str,
        *,
        gate: str = "silu",
        limit: float | None = None,
        gate_up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        gate_up_alpha: Tensor | None = None,
        down_alpha: Tensor | None = None,
        quantize_input: InputQuantization = False,
        input_encode_scale: Scalar = None,
        inner_encode_scale: Scalar = None,
    ) -> None:
        super().__init__()
        check_quantize_input("Experts", quantize_input)
        parsed = parse(format)
        gate_keys("Experts", gate, limit)
        if gate == "none":
            raise ArgumentError("Experts: gate is 'none', but experts need one, such as 'silu'")
        for name, (codes, scales) in zip(_STACKS, (gate_up, down), strict=True):
            if codes.ndim != 3 or codes.dtype not in (parsed.code_dtype, torch.uint8, torch.int8):
                raise ArgumentError(
                    f"Experts: {name} is {codes.dtype} {list(codes.shape)}, but must be a stack of "
                    f"{parsed.code_dtype} or bytes. To quantize experts, call Experts.from_float"
                )
            self.register_buffer(name, codes.detach().view(torch.uint8))
            self.register_buffer(f"{name}_scales", scales.detach())
        self.num_experts, self.hidden_size, inner_bytes = self.down.shape
        self.inner_size = inner_bytes * parsed.per_byte
        needed = [self.num_experts, 2 * self.inner_size, self.hidden_size // parsed.per_byte]
        if list(self.gate_up.shape) != needed:
            raise ArgumentError(
                f"Experts: gate_up has shape {list(self.gate_up.shape)}, but beside down "
                f"{list(self.down.shape)} it must be {needed}"
            )
        self.format, self.gate, self.limit = parsed.text, gate, limit
        self._per_byte = parsed.per_byte
        self.input_format = parsed.for_inputs(quantize_input)
        self._stored_format = parsed.text
        """That of each expert's own layers, whose blocks may be taller than the stacks'."""

        optional = {
            "gate_up_bias": gate_up_bias,
            "down_bias": down_bias,
            "gate_up_alpha": gate_up_alpha,
            "down_alpha": down_alpha,
            "input_encode_scale": input_encode_scale,
            "inner_encode_scale": inner_encode_scale,
        }
        takes_encode_scales = self.input_format == "nvfp4"
        for name, given in optional.items():
            is_encode_scale = name.endswith("scale")
            is_needed = takes_encode_scales if is_encode_scale else name.endswith("alpha")
            if given is None and is_needed and parsed.has_global_scale:
                raise ArgumentError(f"Experts: {name} is missing, but nvfp4 needs it")
            if given is not None and is_encode_scale and not takes_encode_scales:
                raise ArgumentError(f"Experts: {name} is only for nvfp4 with quantize_input=True")
            if isinstance(given, int | float):
                given = self.down.new_tensor(given, dtype=torch.float32)
            self.register_buffer(name, None if given is None else given.detach())

    @classmethod
    def from_float(
        cls,
        gate_up: Tensor,
        down: Tensor,
        format: str,
        **options: Any,  # noqa: ANN401
    ) -> "Experts":
        """Quantizes two stacks of weights, an expert at a time. `options` are the constructor's.

        For NVFP4 it computes the alphas, from the weights' and the inputs' encode scales.
        """
        format, stacks = weights_format(format), []
        for name, stack, input in zip(_STACKS, (gate_up, down), ("input", "inner"), strict=True):
            if stack.ndim != 3 or len(stack) == 0:
                raise ArgumentError(
                    f"Experts.from_float: {name} has shape {list(stack.shape)}, but must be a stack"
                )
            each = [quantize_weight("Experts.from_float", matrix, format) for matrix in stack]
            codes, scales, encode_scales = zip(*each, strict=True)
            stacks.append((torch.stack(codes), torch.stack(scales)))
            if not parse(format).has_global_scale:
                continue
            if options.get(f"{name}_alpha") is not None:
                raise ArgumentError(f"Experts.from_float: {name}_alpha is given, but is computed")
            of_input = options.get(f"{input}_encode_scale")
            of_input = torch.as_tensor(1 if of_input is None else of_input).detach().flatten()
            options[f"{name}_alpha"] = 1 / torch.stack(encode_scales) / of_input.to(stack.device)
        return cls(stacks[0], stacks[1], format, **options)

    def _widths(self) -> dict[str, int]:
        return {"gate_up": self.hidden_size, "down": self.inner_size}

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """[..., hidden], and then the ids and the router's weights, which are [..., top_k]."""
        if torch.is_grad_enabled():
            tensors = (hidden_states, top_k_weights, self.gate_up_bias, self.down_bias)
            if any(each is not None and each.requires_grad for each in tensors):
                if self.down.is_cuda:  # Or each `backward` would unpack through the CPU.
                    self._unpack_all()
                return cast(Tensor, ExpertsWithGradients.apply(self, top_k_index, *tensors))  # type: ignore[no-untyped-call]
        return self.run(hidden_states, top_k_index, top_k_weights)

    def run(self, input: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        """`forward` with no gradient."""
        gate_up, is_packed = self._weights_for("gate_up", input)
        down, is_down_packed = self._weights_for("down", input)
        if is_packed != is_down_packed:  # Another thread's call is unpacking the layer.
            gate_up, down, is_packed = self.codes("gate_up"), self.codes("down"), False
        a: Tensor | tuple[Tensor, Tensor] = input
        if self.input_format is not None:
            a = ops.quantize(input, self.input_format, encode_scale=self.input_encode_scale)
        return ops.experts(
            a,
            ids,
            weights,
            (gate_up, self.gate_up_scales),
            (down, self.down_scales),
            self.format,
            gate=self.gate,
            limit=self.limit,
            input_format=self.input_format,
            gate_up_bias=self.gate_up_bias,
            down_bias=self.down_bias,
            gate_up_alpha=self.gate_up_alpha,
            down_alpha=self.down_alpha,
            inner_encode_scale=self.inner_encode_scale,
            dtype=input.dtype,
            is_packed=is_packed,
        )

    def codes(self, stack: str) -> Tensor:
        """Those of "gate_up" or "down". If they are packed, this is an unpacked copy."""
        held: Tensor = getattr(self, stack)
        return self._codes_of(stack, held) if self._holds_packed(stack, held) else held

    def extra_repr(self) -> str:
        return (
            f"num_experts={self.num_experts}, hidden_size={self.hidden_size}, "
            f"inner_size={self.inner_size}, gate={self.gate}, format={self.format}, "
            f"is_packed={self.is_packed}"
        )

    def _stored_dtypes(self) -> dict[str, torch.dtype]:
        format = parse(self.format)
        codes = dict.fromkeys(_STACKS, format.code_dtype)
        return codes | {f"{name}_scales": format.scale_dtype for name in _STACKS}

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:  # noqa: ANN401
        stack_released_state(state_dict, prefix, self.num_experts, self._stored_format, self.format)
        super()._load_from_state_dict(state_dict, prefix, *rest)


class Llama4Experts(Experts):
    """Llama 4 gives each expert every token, times a weight that is 0 where it is not routed."""

    def forward(self, hidden_states: Tensor) -> Tensor:  # type: ignore[override]
        rows = hidden_states.reshape(self.num_experts, -1, self.hidden_size)
        own = torch.arange(self.num_experts, device=rows.device)[:, None, None]
        # With no biases, a row of zeros gives zeros.
        ids = torch.where(rows.ne(0).any(-1, keepdim=True), own, -1).flatten(0, 1)
        return super().forward(rows.flatten(0, 1), ids, torch.ones_like(ids, dtype=torch.float32))
