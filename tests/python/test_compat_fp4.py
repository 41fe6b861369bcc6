import blockjit
import plain
import pytest
import torch
from blockjit.compat import flashinfer, trtllm

SHAPES = [(128, 64), (256, 128), (120, 64), (200, 256), (3, 2880), (2, 5, 96)]
NVFP4 = trtllm.QuantConfig(quant_algo=trtllm.QuantAlgo.NVFP4)


def encode_scale(values):
    return 2688 / values.abs().max().float()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("block", [16, 32])
def test_quantize_and_back(device, shape, block):
    is_mx = block == 32
    for dtype in (torch.float16, torch.bfloat16):
        x = torch.randn(shape).to(dtype)
        x[0, ..., :32] = 0
        g = encode_scale(x)
        codes, scales = plain.quantize_fp4(x, block, g)
        values = plain.fp4_values(codes, scales, block, 1 / g)
        assert (values - x).norm() < 0.2 * x.float().norm()
        x, g = x.to(device), g.to(device)
        for is_swizzled, laid_out in [(True, plain.swizzle(scales)), (False, scales)]:
            ours = flashinfer.fp4_quantize(x, g, block, is_mx, is_swizzled)
            flat = trtllm.fp4_quantize(x, g[None], block, is_mx, is_swizzled)
            for actual, expected in zip(
                ours + flat, [codes, laid_out, codes, laid_out.flatten()], strict=True
            ):
                plain.assert_same(actual, expected)
            for pair in (ours, flat):
                back = flashinfer.e2m1_and_ufp8sf_scale_to_float(
                    *pair, 1 / g, block, int(not is_mx), is_swizzled
                )
                assert back.is_cpu
                plain.assert_same(back, values)
        in_8x4 = flashinfer.fp4_quantize(x, g, block, is_mx, is_sf_8x4_layout=True)
        plain.assert_same(in_8x4[1], plain.swizzle(scales, 8))


def test_nvfp4_needs_its_global_scale():
    x = torch.randn(4, 64).bfloat16()
    codes, scales = flashinfer.fp4_quantize(x, 1.0)
    for call in (
        lambda: flashinfer.fp4_quantize(x),
        lambda: flashinfer.e2m1_and_ufp8sf_scale_to_float(codes, scales),
        lambda: trtllm.fp4_quantize(x, None, 16),
        lambda: trtllm.fp4_gemm(codes, codes, scales, scales, None, False),
    ):
        with pytest.raises(blockjit.ArgumentError, match=r"(global_scale\w*|alpha) is None"):
            call()


@pytest.mark.parametrize(("layout", "tile"), [(0, 128), (1, 8), (2, None)])
def test_mxfp4_in_each_layout(device, layout, tile):
    x = torch.randn(130, 96).bfloat16()
    codes, scales = plain.quantize_fp4(x, 32)
    given = {"sfLayout": flashinfer.SfLayout(layout)} if layout else {}
    ours = flashinfer.mxfp4_quantize(x.to(device), **given)
    plain.assert_same(ours[0], codes)
    plain.assert_same(ours[1], plain.swizzle(scales, tile) if tile else scales)
    back = flashinfer.mxfp4_dequantize(*ours, **given)
    plain.assert_same(back, plain.fp4_values(codes, scales, 32))


def test_strided_inputs():
    whole = torch.randn(4, 10, 256).half()
    for x in (whole[0, ::2, 32:96], whole[1, :, ::4], whole.transpose(0, 1), whole[0, :1, :32]):
        codes, scales = plain.quantize_fp4(x.contiguous(), 16, 7.0)
        ours = flashinfer.fp4_quantize(x, torch.tensor(7.0), is_sf_swizzled_layout=False)
        plain.assert_same(ours[0], codes)
        plain.assert_same(ours[1], scales)
        apart = [each.repeat_interleave(2, -1)[..., ::2] for each in (codes, plain.swizzle(scales))]
        plain.assert_same(
            flashinfer.e2m1_and_ufp8sf_scale_to_float(*apart, 1.0),
            plain.fp4_values(codes, scales, 16),
        )
    assert [each.shape for each in flashinfer.fp4_quantize(whole[0, :0], 1.0)] == [
        (0, 128),
        (0, 16),
    ]


@pytest.mark.parametrize("shape", [(128, 4), (200, 8), (5, 90), (3, 130, 6)])
def test_interleave_and_reverse(device, shape):
    scales = torch.randint(1, 256, shape, dtype=torch.uint8)
    swizzled = torch.stack([plain.swizzle(each) for each in scales.view(-1, *shape[-2:])])
    for given in (scales, scales.mT.contiguous().mT):
        plain.assert_same(flashinfer.block_scale_interleave(given.to(device)), swizzled.flatten())
    padded = torch.nn.functional.pad(scales, (0, -shape[-1] % 4, 0, -shape[-2] % 128))
    back = trtllm.nvfp4_block_scale_interleave_reverse(swizzled.view(padded.shape).to(device))
    plain.assert_same(back, padded)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(128, 128, 128), (1, 1024, 1024), (7, 40, 32), (130, 200, 2880)]
)
@pytest.mark.parametrize("block", [16, 32])
def test_fp4_gemm(device, m, n, k, block):
    (a, a_scales), (b, b_scales) = (
        plain.quantize_fp4(torch.randn(rows, k), block, 400) for rows in (m, n)
    )
    alpha = torch.tensor(400.0**-2 if block == 16 else 0.5)
    expected = (
        alpha
        * plain.fp4_values(a, a_scales, block).double()
        @ plain.fp4_values(b, b_scales, block).double().T
    )
    given = [a, b, plain.swizzle(a_scales).flatten(), plain.swizzle(b_scales), alpha]
    given = [each.to(device) for each in given]
    out = trtllm.fp4_gemm(*given, block == 32)
    assert out.dtype == torch.float16
    plain.assert_near(out, expected)
    plain.assert_near(
        trtllm.fp4_gemm(given[0][None], *given[1:], block == 32, torch.float32), expected[None]
    )


def modelopt_layer(n, k, x):
    weight = torch.randn(n, k)
    codes, scales = plain.quantize_fp4(weight, 16, encode_scale(weight))
    return {
        "weight": codes,
        "weight_scale": scales.view(plain.E4M3),
        "weight_scale_2": 1 / encode_scale(weight),
        "input_scale": 1 / encode_scale(x)[None],
        "bias": torch.randn(n).to(x.dtype),
    }


@pytest.mark.parametrize(("dtype", "bias"), [(torch.float16, False), (torch.bfloat16, True)])
def test_linear(device, dtype, bias):
    x = torch.randn(2, 5, 96).to(dtype)
    stored = modelopt_layer(200, 96, x)
    layer = trtllm.Linear(96, 200, bias, dtype, NVFP4).to(device)
    assert {name: each.shape for name, each in layer.state_dict().items()} == {
        "weight": (200, 48),
        "weight_scale": (256 * 8,),
        "input_scale": (1,),
        "alpha": (1,),
    } | ({"bias": (200,)} if bias else {})
    layer.load_weights([stored])
    layer.to(dtype)

    scales = stored["weight_scale"].view(torch.uint8)
    alpha = stored["input_scale"] * stored["weight_scale_2"]
    plain.assert_same(layer.weight, stored["weight"])
    plain.assert_same(layer.weight_scale, plain.swizzle(scales).flatten())
    plain.assert_same(layer.input_scale, 1 / stored["input_scale"])
    plain.assert_same(layer.alpha, alpha)
    rounded = plain.fp4_values(*plain.quantize_fp4(x, 16, 1 / stored["input_scale"]), 16)
    expected = alpha * rounded.double() @ plain.fp4_values(stored["weight"], scales, 16).double().T
    out = layer(x.to(device))
    assert out.dtype == dtype
    plain.assert_near(out, expected + bias * stored["bias"])
    assert all(each.is_meta for each in layer.to("meta").state_dict().values())


def test_linear_with_no_quant_config_is_plain():
    layer, theirs, x = trtllm.Linear(8, 4), torch.nn.Linear(8, 4), torch.randn(3, 8)
    layer.load_weights([theirs.state_dict()])
    plain.assert_same(layer(x), theirs(x).detach())
    for words, change in {
        "weight is torch.float8_e4m3fn": {"weight": theirs.weight.to(plain.E4M3)},
        "there is a weight_scale": {"weight_scale": torch.ones(())},
    }.items():
        with pytest.raises(blockjit.ArgumentError, match=words):
            layer.load_weights([theirs.state_dict() | change])


def test_linears_output_follows_a_cast():
    x = torch.randn(3, 32)
    for dtype, expected in [(torch.bfloat16, torch.float16), (None, x.dtype)]:
        layer = trtllm.Linear(32, 8, False, dtype, NVFP4)
        assert layer.to(torch.float16).cpu()(x).dtype == expected


def test_linears_load_state_dict_copies_bits():
    layer = trtllm.Linear(32, 8, quant_config=NVFP4)
    scales = torch.randint_like(layer.weight_scale, 0x7F)
    layer.load_state_dict(layer.state_dict() | {"weight_scale": scales.view(plain.E4M3)})
    plain.assert_same(layer.weight_scale, scales)


def test_a_failed_load_changes_nothing():
    layer = trtllm.Linear(96, 200, quant_config=NVFP4)
    stored = modelopt_layer(200, 96, torch.randn(4))
    for words, change in {
        "input_scale is missing": {"input_scale": None},
        "input_scale is 0.0": {"input_scale": torch.zeros(())},
        r"weight_scale has shape \[200, 3\]": {"weight_scale": stored["weight_scale"][:, :3]},
        "weight is torch.float32": {"weight": stored["weight"].float()},
        "weight is torch.float8_e4m3fn": {"weight": stored["weight"].view(plain.E4M3)},
        "weight_scale_2 is nan": {"weight_scale_2": torch.tensor(torch.nan)},
        "pre_quant_scale": {"pre_quant_scale": torch.ones(96)},
        "float32 cannot hold": dict.fromkeys(
            ["input_scale", "weight_scale_2"], torch.tensor(1e-30)
        ),
        "bias is on meta": {"bias": stored["bias"].to("meta")},
    }.items():
        with pytest.raises(blockjit.ArgumentError, match=words):
            layer.load_weights([stored | change])
    for dtype in (torch.float8_e5m2, torch.float8_e8m0fnu, torch.bool):
        with pytest.raises(blockjit.ArgumentError, match=f"weight_scale is {dtype}"):
            layer.load_weights([stored | {"weight_scale": stored["weight_scale"].view(dtype)}])
    assert not layer.weight.any()
    with pytest.raises(blockjit.ArgumentError, match="the layer is on meta"):
        layer.to("meta").load_weights([stored])


def test_bad_arguments_are_named():
    x = torch.randn(32, 64).half()
    codes, scales = flashinfer.fp4_quantize(x, 1.0)
    for words, call in {
        "column-major": lambda: flashinfer.fp4_quantize(x.t()),
        "sf_vec_size is 32 with E4M3": lambda: flashinfer.fp4_quantize(x, None, 32),
        "multiple of 16": lambda: flashinfer.fp4_quantize(x[:, :24], 1.0),
        "encode_scale is 0": lambda: flashinfer.fp4_quantize(x, torch.zeros(1)),
        "global_scale of 2 values": lambda: flashinfer.fp4_quantize(x, torch.ones(2)),
        "512 scales, padding included": lambda: flashinfer.e2m1_and_ufp8sf_scale_to_float(
            codes, scales[:32], 1.0
        ),
        "ufp8_type is 2": lambda: flashinfer.e2m1_and_ufp8sf_scale_to_float(
            codes, scales, None, 16, 2
        ),
        "2-D or 3-D": lambda: flashinfer.block_scale_interleave(scales.flatten()),
        "keep its padding": lambda: trtllm.nvfp4_block_scale_interleave_reverse(scales[:32]),
        "b has shape": lambda: trtllm.fp4_gemm(codes, codes[:, :16], scales, scales, 1.0, False),
        r"input has shape \[32, 64\]": lambda: trtllm.Linear(32, 8, quant_config=NVFP4)(x),
        "in_features is 24": lambda: trtllm.Linear(24, 8, quant_config=NVFP4),
    }.items():
        with pytest.raises(blockjit.ArgumentError, match=words):
            call()
