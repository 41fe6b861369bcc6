"""The scalar reference against libraries that we did not write.

Where torchao's recipe differs from ours, a test pins the difference that docs/formats.md states.
"""

import eager
import ml_dtypes
import numpy as np
import pytest
import torch
from bridge import Bridge, Quantized

reference = Bridge()

TYPES = {
    "f16": (np.float16, 16),
    "bf16": (ml_dtypes.bfloat16, 16),
    "e4m3": (ml_dtypes.float8_e4m3fn, 8),
    "e5m2": (ml_dtypes.float8_e5m2, 8),
    "e2m1": (ml_dtypes.float4_e2m1fn, 4),
    "e8m0": (ml_dtypes.float8_e8m0fnu, 8),
}
FP8 = ["e4m3:128x128", "e4m3:1x128", "e4m3:row", "e4m3:tensor", "e4m3:2x2"]


def unsigned(bits):
    return np.uint16 if bits == 16 else np.uint8


def every_value(name):
    dtype, bits = TYPES[name]
    with np.errstate(invalid="ignore"):
        return np.arange(2**bits).astype(unsigned(bits)).view(dtype).astype(np.float64)


def spread_rows(m, k, dtype, octaves):
    """Bell-shaped rows, each of its own size."""
    random = torch.Generator().manual_seed(1)
    sizes = torch.exp2((torch.rand(m, 1, generator=random) - 0.5) * octaves)
    return (torch.randn(m, k, generator=random) * sizes).to(dtype)


def ours(plain, format, *args, **options):
    return reference.quantize(plain, Quantized.empty(format, *plain.shape), *args, **options)


def same(first, second):
    return torch.equal(first.codes, second.codes) and torch.equal(
        first.scales.flatten(), second.scales.flatten()
    )


def one_block(format, *values, **options):
    """Ours and torchao's, for a block that starts with `values`."""
    plain = torch.zeros(1, 16 if format == "nvfp4" else 32)
    plain[0, : len(values)] = torch.tensor(values)
    return ours(plain, format, **options), eager.quantize(plain, format, **options)


@pytest.mark.parametrize("name", TYPES)
def test_every_element_decodes_as_in_ml_dtypes(name):
    expected = every_value(name)
    decoded = reference.decode(name, torch.arange(len(expected))).numpy()
    np.testing.assert_array_equal(decoded, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(decoded[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("name", ["f16", "bf16", "e4m3", "e5m2", "e2m1"])
def test_values_ties_and_their_neighbours_encode_as_in_ml_dtypes(name):
    dtype, bits = TYPES[name]
    exact = every_value(name)
    exact = np.sort(exact[np.isfinite(exact)])
    ties = ((exact[1:] + exact[:-1]) / 2).astype(np.float32)
    neighbours = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    values = np.concatenate([exact.astype(np.float32), ties, *neighbours])
    expected = values.astype(dtype).view(unsigned(bits))
    np.testing.assert_array_equal(reference.encode(name, torch.from_numpy(values)), expected)


def test_e4m3_saturates_where_ml_dtypes_gives_nan():
    assert np.isnan(np.float32(465).astype(ml_dtypes.float8_e4m3fn))
    assert reference.encode("e4m3", torch.tensor([465.0, -1e9])).tolist() == [0x7E, 0xFE]


def test_e5m2_saturates_where_ml_dtypes_gives_infinity():
    assert np.isinf(np.float32(61440).astype(ml_dtypes.float8_e5m2))
    assert reference.encode("e5m2", torch.tensor([61440.0, -1e9])).tolist() == [0x7B, 0xFB]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("format", FP8)
def test_fp8_equals_pytorch(format, dtype):
    plain = spread_rows(256, 512, dtype, octaves=12)
    quantized = ours(plain, format)
    assert same(quantized, eager.quantize(plain, format))
    restored = reference.dequantize(quantized, torch.empty_like(plain))
    assert torch.equal(restored, eager.dequantize(quantized, dtype))


@pytest.mark.parametrize("rounding", ["ceil", "floor"])
@pytest.mark.parametrize("format", ["mxfp8", "mxfp4", "mxfp8:swizzled", "mxfp4:swizzled"])
def test_mx_quantize_equals_torchao(format, rounding):
    plain = spread_rows(200, 2880, torch.bfloat16, octaves=200)
    expected = eager.quantize(plain, format, rounding=rounding)
    assert same(ours(plain, format, rounding=rounding), expected)


@pytest.mark.parametrize("format", ["nvfp4", "nvfp4:swizzled"])
@pytest.mark.parametrize("encode_scale", [64.0, 123.456])
def test_nvfp4_quantize_equals_torchao_but_for_rare_ties(format, encode_scale):
    plain = spread_rows(200, 2880, torch.float32, octaves=6)
    scale = torch.tensor(encode_scale)
    quantized, expected = ours(plain, format, scale), eager.quantize(plain, format, scale)
    assert torch.equal(quantized.scales.flatten(), expected.scales.flatten())
    assert (quantized.codes != expected.codes).sum() <= 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("format", ["mxfp8", "mxfp4", "nvfp4"])
def test_every_code_under_every_scale_byte_equals_torchao(format, dtype):
    k = 256 if format == "mxfp8" else 512
    quantized = Quantized.empty(format, 256, k)
    quantized.codes[:] = torch.arange(256)
    quantized.scales[:] = torch.arange(256)[:, None]
    scale = torch.tensor(0.0123) if format == "nvfp4" else None
    restored = reference.dequantize(quantized, torch.empty(256, k, dtype=dtype), scale)
    expected = eager.dequantize(quantized, dtype, scale)
    torch.testing.assert_close(restored, expected, rtol=0, atol=0, equal_nan=True)


def test_torchao_keeps_nvfp4_scales_normal():
    for value, our_byte in [(0.0, 0), (6 * 2**-9, 1)]:
        mine, theirs = one_block("nvfp4", value, encode_scale=torch.tensor(1.0))
        assert (mine.scales.item(), theirs.scales.item()) == (our_byte, 8)


def test_torchao_divides_in_another_order_for_nvfp4():
    plain = spread_rows(200, 2880, torch.bfloat16, octaves=6)
    scale = 2688 / plain.abs().amax().float()
    mine, theirs = ours(plain, "nvfp4", scale), eager.quantize(plain, "nvfp4", scale)
    assert 0 < (mine.codes != theirs.codes).float().mean() < 0.01


def test_torchao_takes_a_rounded_logarithm_for_ceil():
    mine, theirs = one_block("mxfp4", 6 * 2.0**20 * (1 + 2**-22))
    assert (mine.scales.item(), theirs.scales.item()) == (148, 147)


@pytest.mark.parametrize(("rounding", "their_code"), [("ceil", 0), ("floor", 4)])
def test_torchao_does_not_divide_by_the_least_scale(rounding, their_code):
    mine, theirs = one_block("mxfp4", 2.0**-125, rounding=rounding)
    assert (mine.scales.item(), theirs.scales.item()) == (0, 0)
    assert (mine.codes[0, 0], theirs.codes[0, 0]) == (6, their_code)


def test_torchao_gives_infinity_a_finite_scale():
    mine, theirs = one_block("mxfp8", float("inf"), 1.0)
    assert (mine.scales.item(), theirs.scales.item()) == (255, 254)
    assert not mine.codes.any()
    assert theirs.codes.any()
