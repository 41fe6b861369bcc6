"""The same ops in eager PyTorch: torchao's for MX and NVFP4, and broadcasting for FP8."""

import torch
from bridge import Quantized
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor, utils
from torchao.prototype.mx_formats.config import ScaleCalculationMode

MX_ELEMENTS = {"mxfp8": torch.float8_e4m3fn, "mxfp4": torch.float4_e2m1fn_x2}


def as_blocks(matrix: torch.Tensor, grid: torch.Size) -> torch.Tensor:
    """[R, rows, C, columns], for blocks that are all whole."""
    return matrix.view(grid[0], matrix.shape[0] // grid[0], grid[1], -1)


def quantize(
    plain: torch.Tensor,
    format: str,
    encode_scale: torch.Tensor | None = None,
    rounding: str = "ceil",
) -> Quantized:
    name, *suffixes = format.split(":")
    if name == "e4m3":
        blocks = as_blocks(plain, Quantized.empty(format, *plain.shape).scales.shape)
        scales = blocks.abs().amax(dim=(1, 3), keepdim=True).float() / 448
        codes = (blocks / scales).to(torch.float8_e4m3fn).view(torch.uint8)
        return Quantized(format, codes.view(plain.shape), scales[:, 0, :, 0])
    if name == "nvfp4":
        assert encode_scale is not None
        scales, codes = nvfp4_tensor.nvfp4_quantize(plain, per_tensor_scale=1 / encode_scale)
    else:
        mode = ScaleCalculationMode.RCEIL if rounding == "ceil" else ScaleCalculationMode.FLOOR
        scales, codes = mx_tensor.to_mx(plain, MX_ELEMENTS[name], 32, mode)
    scales = scales.view(torch.uint8)
    if "swizzled" in suffixes:
        scales = utils.to_blocked(scales)
    return Quantized(format, codes.view(torch.uint8), scales)


def dequantize(
    quantized: Quantized, dtype: torch.dtype, decode_scale: torch.Tensor | None = None
) -> torch.Tensor:
    name, *suffixes = quantized.format.split(":")
    codes, scales = quantized.codes, quantized.scales
    result: torch.Tensor
    if name == "e4m3":
        blocks = as_blocks(codes.view(torch.float8_e4m3fn).float(), scales.shape)
        result = blocks.mul_(scales[:, None, :, None]).to(dtype).view(codes.shape)
    elif name == "nvfp4":
        result = nvfp4_tensor.NVFP4Tensor(
            codes,
            scales.view(torch.float8_e4m3fn),
            16,
            torch.float32,
            per_tensor_scale=decode_scale,
            is_swizzled_scales="swizzled" in suffixes,
        ).dequantize(dtype)
    else:
        elements = codes.view(torch.float8_e4m3fn) if name == "mxfp8" else codes
        result = mx_tensor.to_dtype(elements, scales, MX_ELEMENTS[name], 32, dtype)
    return result
