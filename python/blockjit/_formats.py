"""The PyTorch tensors that hold each format."""

import functools
import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import torch

from . import _core
from ._deployment import INT8_INPUTS
from ._errors import ArgumentError

InputQuantization: TypeAlias = bool | Literal["int8"]

# Scales of one byte are plain bytes, as other libraries have them.
SCALE_DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.uint8,
    "e8m0": torch.uint8,
}
_FLOAT_NAMES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
_TILE_ROWS = {"swizzled": 128, "swizzled8x4": 8}
WHOLE = 2**63 - 1


def float_name(name: str, dtype: torch.dtype) -> str:
    if dtype not in _FLOAT_NAMES:
        raise ArgumentError(f"{name} is {dtype}, but must be float32, float16 or bfloat16")
    return _FLOAT_NAMES[dtype]


def as_bytes(name: str, tensor: torch.Tensor, *own: torch.dtype) -> torch.Tensor:
    """`own` has the one-byte types that these bits may also come as."""
    if tensor.dtype not in (torch.uint8, torch.int8, *own):
        raise ArgumentError(
            f"{name} is {tensor.dtype}, but must be {', '.join(map(str, own))} or bytes"
        )
    return tensor if tensor.dtype == torch.uint8 else tensor.view(torch.uint8)


def check_quantize_input(caller: str, how: object) -> None:
    if isinstance(how, str | torch.dtype) and how != "int8":
        raise ArgumentError(
            f"{caller}: quantize_input is {how!r}, but must be False, True or 'int8'"
        )


def round_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


def _blocks(size: int, block: int) -> int:
    return torch.sym_min(size, 1) if block == WHOLE else (size + block - 1) // block  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Format:
    """A format that has scales. Sizes may be symbolic."""

    text: str
    code_dtype: torch.dtype
    per_byte: int
    block_rows: int
    block_cols: int
    scale_type: str
    layout: str

    @property
    def is_swizzled(self) -> bool:
        return self.layout in _TILE_ROWS

    @property
    def has_global_scale(self) -> bool:
        return self.scale_type == "e4m3"

    @property
    def scale_dtype(self) -> torch.dtype:
        """The type that gives the scales their values, where `SCALE_DTYPES` has bytes."""
        one_byte = {"e4m3": torch.float8_e4m3fn, "e8m0": torch.float8_e8m0fnu}
        return one_byte.get(self.scale_type, SCALE_DTYPES[self.scale_type])

    def for_inputs(self, how: InputQuantization) -> str | None:
        """What a layer with these weights quantizes its input to, as the C++ `Linear` does."""
        if not how:
            return None
        if how == "int8":
            return INT8_INPUTS if self.per_byte == 2 else None
        if self.per_byte == 2:
            return self.text.split(":")[0]
        block = "row" if self.block_cols == WHOLE else f"1x{self.block_cols}"
        return f"e4m3:{block}" + (":e8m0" if self.scale_type == "e8m0" else "")

    def transposed(self, n: int, k: int) -> str:
        """The format of the transposes of FP8 codes [n, k] and of their row-major scales."""
        if self.block_rows == self.block_cols:
            return self.text
        return self.with_block(min(self.block_cols, k), min(self.block_rows, n))

    def joined(self, rows: int) -> str:
        """The format of two matrices of these rows, one above the other, with row-major scales.

        Its blocks are the tallest that do not cross from one matrix into the other.
        """
        if rows % self.block_rows == 0:
            return self.text
        tallest = rows if self.block_rows == WHOLE else math.gcd(rows, self.block_rows)
        return parse(self.with_block(tallest, self.block_cols)).text

    def with_block(self, rows: int, cols: int) -> str:
        """For FP8, with row-major scales."""
        element = "e4m3" if self.text.startswith("mxfp8") else self.text.partition(":")[0]
        return f"{element}:{rows}x{cols}" + (
            "" if self.scale_type == "f32" else f":{self.scale_type}"
        )

    def scales_shape(self, m: int, k: int) -> tuple[int, int]:
        """With any padding."""
        rows, cols = _blocks(m, self.block_rows), _blocks(k, self.block_cols)
        if not self.is_swizzled:
            return rows, cols
        return round_up(rows, _TILE_ROWS[self.layout]), round_up(cols, 4)

    def empty_scales(self, like: torch.Tensor, m: int, k: int, *stack: int) -> torch.Tensor:
        rows, cols = self.scales_shape(m, k)
        dtype = SCALE_DTYPES[self.scale_type]
        if self.layout == "colmajor":
            return like.new_empty((*stack, cols, rows), dtype=dtype).mT
        return like.new_empty((*stack, rows, cols), dtype=dtype)

    @property
    def held_dtypes(self) -> tuple[torch.dtype, torch.dtype]:
        """Those of the codes and the scales that the ops make."""
        return torch.uint8 if self.per_byte == 2 else self.code_dtype, SCALE_DTYPES[self.scale_type]

    def empty_codes(self, like: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
        return like.new_empty((*shape[:-1], shape[-1] // self.per_byte), dtype=self.held_dtypes[0])


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Format:
    text, torch_name, bits, is_scaled, rows, cols, scale_type = _core.describe_format(text)
    if not is_scaled:
        raise ArgumentError(f"the format is {text}, but must have scales, as e4m3:128x128 does")
    suffix = text.rpartition(":")[2]
    layout = suffix if suffix in (*_TILE_ROWS, "colmajor") else "rowmajor"
    return Format(text, getattr(torch, torch_name), 8 // bits, rows, cols, scale_type, layout)
