"""blockjit's scalar reference, and its C++ GEMM call, on PyTorch tensors."""

import ctypes
import math
from dataclasses import dataclass
from pathlib import Path

import torch

NAMES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
LIBRARY = Path(__file__).parents[2] / "build/lib/libblockjit-bridge.so"


class Call(ctypes.Structure):
    """`Call` in bridge.cpp."""

    _fields_ = (
        ("spec", ctypes.c_char_p),
        ("m", ctypes.c_int64),
        ("plain", ctypes.c_void_p),
        ("codes", ctypes.c_void_p),
        ("scales", ctypes.c_void_p),
        ("global_scale", ctypes.c_void_p),
        ("computes_global_scale", ctypes.c_bool),
    )


class GemmCall(ctypes.Structure):
    """`GemmCall` in bridge.cpp."""

    _fields_ = (
        ("spec", ctypes.c_char_p),
        ("m", ctypes.c_int64),
        ("a", ctypes.c_void_p),
        ("a_scales", ctypes.c_void_p),
        ("b", ctypes.c_void_p),
        ("packed_bytes", ctypes.c_size_t),
        ("b_scales", ctypes.c_void_p),
        ("alpha", ctypes.c_void_p),
        ("out", ctypes.c_void_p),
        ("seconds", ctypes.c_double),
    )


@dataclass
class Quantized:
    """Codes are bytes. So are scales, unless they are float32."""

    format: str
    codes: torch.Tensor
    scales: torch.Tensor

    @staticmethod
    def empty(format: str, m: int, k: int) -> "Quantized":
        name, *suffixes = format.split(":")
        if name == "e4m3":
            named = {"row": f"1x{k}", "tensor": f"{m}x{k}"}
            height, width = map(int, named.get(suffixes[0], suffixes[0]).split("x"))
        else:
            height, width = 1, 16 if name == "nvfp4" else 32
        rows, cols = math.ceil(m / height), math.ceil(k / width)
        if "swizzled" in suffixes:
            rows, cols = math.ceil(rows / 128) * 128, math.ceil(cols / 4) * 4
        return Quantized(
            format,
            torch.empty(m, k // 2 if name.endswith("fp4") else k, dtype=torch.uint8),
            torch.empty(rows, cols, dtype=torch.float32 if name == "e4m3" else torch.uint8),
        )


class Bridge:
    def __init__(self) -> None:
        self._library = ctypes.CDLL(str(LIBRARY))

    def time_gemm(self, call: GemmCall) -> float:
        """The seconds of the C++ call alone."""
        self._call("bridge_time_gemm", ctypes.byref(call))
        return float(call.seconds)

    def quantize(
        self,
        plain: torch.Tensor,
        out: Quantized,
        encode_scale: torch.Tensor | None = None,
        compute: bool = False,
        rounding: str = "ceil",
    ) -> Quantized:
        """With `compute`, `encode_scale` is written."""
        keys = f"in={NAMES[plain.dtype]} out={out.format} rounding={rounding}"
        self._run(f"quantize {keys}", plain, out, encode_scale, compute)
        return out

    def dequantize(
        self, quantized: Quantized, out: torch.Tensor, decode_scale: torch.Tensor | None = None
    ) -> torch.Tensor:
        keys = f"in={quantized.format} out={NAMES[out.dtype]}"
        self._run(f"dequantize {keys}", out, quantized, decode_scale, False)
        return out

    def decode(self, name: str, bits: torch.Tensor) -> torch.Tensor:
        """The reference's value of each element's bits."""
        return self._convert("bridge_decode", name, bits.to(torch.int32), torch.float64)

    def encode(self, name: str, values: torch.Tensor) -> torch.Tensor:
        """The reference's bits for each value."""
        return self._convert("bridge_encode", name, values.to(torch.float64), torch.int32)

    def _convert(
        self, function: str, name: str, source: torch.Tensor, dtype: torch.dtype
    ) -> torch.Tensor:
        source = source.contiguous()
        target = torch.empty(source.shape, dtype=dtype)
        pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (source, target))
        self._call(function, name.encode(), *pointers, ctypes.c_size_t(source.numel()))
        return target

    def _run(
        self,
        spec: str,
        plain: torch.Tensor,
        quantized: Quantized,
        global_scale: torch.Tensor | None,
        compute: bool,
    ) -> None:
        tensors = (plain, quantized.codes, quantized.scales)
        if not all(tensor.is_contiguous() for tensor in tensors):
            raise ValueError("the bridge takes contiguous tensors")
        m, k = plain.shape
        call = Call(
            f"{spec} k={k}".encode(),
            m,
            *(tensor.data_ptr() for tensor in tensors),
            None if global_scale is None else global_scale.data_ptr(),
            compute,
        )
        self._call("bridge_run", ctypes.byref(call))

    def _call(self, name: str, *arguments: object) -> None:
        function = self._library[name]
        function.restype = ctypes.c_char_p
        if problem := function(*arguments):
            raise RuntimeError(problem.decode())
