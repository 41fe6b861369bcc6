import itertools
import json

import blockjit
import plain
import pytest
import torch
from blockjit.compat import deepseek, sgl_kernel, vllm
from safetensors.torch import load_file, save_file

LAYERS = [
    (128, 256),
    (256, 512),
    (512, 1024),
    (1024, 2048),
    (5120, 5120),
    (17408, 5120),
    (5120, 17408),
]
AWKWARD = [(576, 7168), (5760, 2880), (1536, 576), (2048, 768)]
BLOCK = (128, 128)

W8A8_M = (1, 3, 5, 127, 128, 512, 1024, 4096)
W8A8_N = (128, 512, 1024, 4096, 8192, 14080)
W8A8_K = (512, 1024, 4096, 8192, 14080, 16384)
W8A8_SAMPLE = [
    (1, 14080, 14080),
    (3, 8192, 16384),
    (5, 128, 8192),
    (127, 14080, 512),
    (128, 4096, 4096),
    (512, 1024, 14080),
    (1024, 512, 1024),
    (4096, 128, 16384),
]
# Every pair of N and K, with M going round.
W8A8_PAIRS = [
    (m, n, k) for m, (n, k) in zip(itertools.cycle(W8A8_M), itertools.product(W8A8_N, W8A8_K))
]


def weights(n, k, block=BLOCK):
    return plain.random_fp8(n, k), torch.randn(-(-n // block[0]), -(-k // block[1])) / 1000


def mm(x, codes, scales, bias=None, dtype=None, packed=False, block=BLOCK):
    return vllm.fp8_scaled_mm_cpu(x, codes, scales, list(block), bias, dtype or x.dtype, packed)


@pytest.mark.parametrize(("n", "k"), LAYERS + AWKWARD)
def test_fp8_scaled_mm_cpu(device, n, k):
    codes, scales = weights(n, k)
    cols = plain.sample(n, 256)
    exact = plain.fp8_values(codes, scales, BLOCK, cols)
    codes, scales = codes.to(device), scales.to(device)
    packed = torch.nn.Parameter(vllm.convert_weight_packed(codes), requires_grad=False)
    bias = torch.randn(n) * 10
    for turn, m in enumerate((3, 5, 127) if (n, k) in AWKWARD else (1, 4, 16, 64, 128)):
        x = torch.randn(m, k).to([torch.bfloat16, torch.float16][turn % 2])
        expected = x.double() @ exact.T
        out = mm(x.to(device), packed, scales, bias.to(device), packed=True)
        assert (out.dtype, out.shape, out.device.type) == (x.dtype, (m, n), device)
        plain.assert_near(out[:, cols], expected + bias[cols])
        plain.assert_near(mm(x.to(device), codes, scales, dtype=torch.float32)[:, cols], expected)


def test_one_hot_rows_give_every_code_exactly():
    codes = torch.arange(256, dtype=torch.uint8).view(plain.E4M3)[:, None].contiguous()
    packed = vllm.convert_weight_packed(codes)
    out = mm(torch.ones(1, 1), packed, torch.full((2, 1), 0.3), packed=True)
    torch.testing.assert_close(out, codes.float().T * 0.3, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("block", [(64, 128), (1, 32), (7, 24)])
def test_other_blocks(device, block):
    codes, scales = weights(130, 200, block)
    x = torch.randn(3, 200)
    out = mm(x.to(device), codes.to(device), scales.to(device), block=block)
    plain.assert_near(out, x.double() @ plain.fp8_values(codes, scales, block).T)


def test_strided_batched_and_empty_inputs():
    codes, scales = weights(130, 256)
    exact = plain.fp8_values(codes, scales, BLOCK).T
    by_columns = codes.t().contiguous().t()
    whole = torch.randn(2, 6, 512)
    inputs = [whole[0, :, 3:259], whole[0, ::2, ::2], whole[..., 256:], whole[1, 1, :256]]
    inputs += [
        torch.randn(256, 5).t(),
        whole[..., :256].transpose(0, 1),
        whole[0, 0, :256].expand(4, -1),
    ]
    for x in inputs:
        plain.assert_near(mm(x, by_columns, scales.t().contiguous().t()), x.double() @ exact)
        packed = vllm.convert_weight_packed(by_columns).clone()
        plain.assert_near(mm(x, packed, scales, packed=True), x.double() @ exact)
    assert mm(torch.empty(0, 256), codes, scales).shape == (0, 130)
    assert mm(torch.empty(2, 0, 256), codes, scales).shape == (2, 0, 130)


def test_bad_arguments_are_named():
    codes, scales = weights(130, 256)
    packed, x = vllm.convert_weight_packed(codes), torch.randn(2, 256)
    for words, call in {
        "convert_weight_packed returned": lambda: mm(x, codes, scales, packed=True),
        "is_vnni=False it must be": lambda: mm(x, packed, scales),
        "holds no packed weights": lambda: mm(x, codes.view(torch.uint8), scales, packed=True),
        r"packed from \[130, 256\]": lambda: mm(x[:, :200], packed, scales, packed=True),
        r"b.scales has shape \[1, 2\]": lambda: mm(x, codes, scales[:1]),
        r"bias has shape \[3\]": lambda: mm(x, codes, scales, torch.ones(3)),
        "torch.float64": lambda: mm(x.double(), codes, scales),
        "torch.int32": lambda: mm(x, codes, scales, dtype=torch.int32),
        "block_size": lambda: mm(x, codes, scales, block=(128,)),
        "0x128": lambda: mm(x, codes, scales, block=(0, 128)),
        "float8_e5m2": lambda: vllm.convert_weight_packed(codes.view(torch.float8_e5m2)),
        r"\[0, 256\]": lambda: vllm.convert_weight_packed(codes[:0]),
        r"\[K, N\]": lambda: sgl_kernel.fp8_blockwise_scaled_mm(
            codes, codes, scales, scales, x.dtype
        ),
    }.items():
        with pytest.raises(blockjit.ArgumentError, match=words):
            call()


@pytest.mark.parametrize(("m", "n", "k"), W8A8_PAIRS if plain.IS_FULL else W8A8_SAMPLE)
def test_fp8_blockwise_scaled_mm(device, m, n, k):
    (a, a_scales), (b, b_scales) = weights(m, k, (1, 128)), weights(n, k)
    rows, cols = plain.sample(m), plain.sample(n, 256)
    expected = (
        plain.fp8_values(a, a_scales, (1, 128), rows) @ plain.fp8_values(b, b_scales, BLOCK, cols).T
    )
    dtype = [torch.bfloat16, torch.float16][m % 2]
    given = (a, b.t(), a_scales.t().contiguous().t(), b_scales.t())
    out = sgl_kernel.fp8_blockwise_scaled_mm(*(each.to(device) for each in given), dtype)
    assert (out.dtype, out.shape) == (dtype, (m, n))
    plain.assert_near(out[rows][:, cols], expected)


def test_fp8_blockwise_scaled_mm_takes_any_strides_and_a_batch():
    (a, a_scales), (b, b_scales) = weights(6, 384, (1, 128)), weights(256, 384)
    expected = plain.fp8_values(a, a_scales, (1, 128)) @ plain.fp8_values(b, b_scales, BLOCK).T
    out = sgl_kernel.fp8_blockwise_scaled_mm(
        a.view(2, 3, -1),
        b.t().contiguous(),
        a_scales.view(2, 3, -1),
        b_scales.t().contiguous(),
        torch.float32,
    )
    plain.assert_near(out, expected.view(2, 3, -1))


@pytest.mark.parametrize(("block", "in_config"), [(128, False), (2, False), (32, True)])
def test_convert_fp8_to_bf16(tmp_path, block, in_config):
    source, destination = tmp_path / "fp8", tmp_path / "bf16"
    source.mkdir()
    destination.mkdir()
    codes, scales = weights(130, 200, (block, block))
    shards = {
        "model-00001-of-00002.safetensors": {"x.weight": codes},
        "model-00002-of-00002.safetensors": {
            "x.weight_scale_inv": scales,
            "norm.weight": torch.randn(4),
        },
    }
    for name, tensors in shards.items():
        save_file(tensors, source / name)
    index = {"weight_map": {key: name for name, tensors in shards.items() for key in tensors}}
    (source / "model.safetensors.index.json").write_text(json.dumps(index))
    if in_config:
        scheme = {"quant_method": "fp8", "weight_block_size": [block, block]}
        (source / "config.json").write_text(json.dumps({"quantization_config": scheme}))
        deepseek.convert_fp8_to_bf16(source, destination)
    else:
        deepseek.convert_fp8_to_bf16(str(source), str(destination), "cpu", block)

    first, second = (load_file(destination / name) for name in shards)
    plain.assert_same(
        first["x.weight"], plain.fp8_values(codes, scales, (block, block)).float().bfloat16()
    )
    assert list(second) == ["norm.weight"]
    with pytest.raises(blockjit.Error, match="empty"):
        deepseek.convert_fp8_to_bf16(source, destination, block_size=block)
