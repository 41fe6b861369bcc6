"""GEMMs whose weights have no scales, and the layers of a model that use them."""

import copy

import blockjit
import plain
import pytest
import torch
from blockjit import nn, ops
from test_models import quantized
from torch.utils._python_dispatch import TorchDispatchMode


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_gemm_takes_plain_weights(dtype):
    x, weight, bias = (torch.randn(shape).to(dtype) for shape in [(2, 3, 70), (33, 70), (33,)])
    expected = x.double() @ weight.double().T + bias
    for same in (weight, weight.T.contiguous().T):
        plain.assert_near(ops.gemm(x, same, bias=bias, dtype=torch.float32), expected)
    arguments = (x, None, None, weight, None, None, False, bias, None, dtype)
    results = torch.library.opcheck(torch.ops.blockjit.gemm.default, arguments)
    assert set(results.values()) == {"SUCCESS"}


def test_a_handle_takes_them_packed():
    x, weight, out = torch.randn(3, 64), torch.randn(20, 64).bfloat16(), torch.empty(3, 20)
    gemm = blockjit.compile("gemm n=20 k=64 a=f32 b=bf16 out=f32")
    gemm(a=x, b=blockjit.pack(weight, "bf16"), out=out)
    plain.assert_near(out, x.double() @ weight.double().T)


def test_codes_without_a_format_are_refused():
    with pytest.raises(blockjit.ArgumentError, match=r"dtype of b is torch\.uint8"):
        ops.gemm(torch.randn(3, 64), torch.zeros(8, 64, dtype=torch.uint8))


def ops_of(call):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.add(str(op))
            return op(*args, **(kwargs or {}))

    seen = set()
    with Recorder():
        call()
    return seen


def test_a_tied_head_runs_on_our_kernel_and_stays_a_linear_layer(tmp_path):
    model = nn.load_model(quantized(tmp_path, "llama", "fp8"))
    head, x = model.lm_head, torch.randn(2, 128).bfloat16()
    assert isinstance(head, torch.nn.Linear)
    assert head.weight is model.model.embed_tokens.weight
    assert ops_of(lambda: head(x)) == {"blockjit.gemm.default"}
    head.weight[0] = 2
    plain.assert_near(head(x), x.double() @ head.weight.double().T)
    plain.assert_near(head(x), copy.deepcopy(head).double()(x.double()))

    head.weight.requires_grad_()
    head(x).sum().backward()
    plain.assert_near(head.weight.grad, x.double().sum(0).expand(256, 128))


def test_pytorch_keeps_subclasses_and_forward_derivatives(tmp_path):
    class Doubling(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            out = super().__torch_function__(function, types, args, kwargs)
            return 2 * out if function is torch.nn.functional.linear else out

    head = nn.load_model(quantized(tmp_path, "llama", "fp8")).lm_head
    x = torch.randn(2, 128).bfloat16()
    expected = x.double() @ head.weight.double().T
    plain.assert_near(torch.func.jvp(head, (x,), (x,))[1], expected)
    head.weight = torch.nn.Parameter(head.weight.as_subclass(Doubling), requires_grad=False)
    plain.assert_near(head(x).as_subclass(torch.Tensor), 2 * expected)


def test_a_folder_without_the_heads_kernel_still_serves_the_model(tmp_path, run_python):
    folder = quantized(tmp_path, "llama", "fp8")
    specs = blockjit.model_specs(folder)
    assert "gemm n=256 k=128 a=bf16 b=bf16 out=bf16" in specs
    blockjit.prewarm([each for each in specs if "b=bf16" not in each], cache_dir=tmp_path / "old")
    script = """
        import blockjit, torch
        model = blockjit.nn.load_model("model")
        print(type(model.lm_head) is torch.nn.Linear, model(torch.arange(37)[None]).logits.shape)
        """
    out = run_python(script, BLOCKJIT_CACHE_PATH="old", BLOCKJIT_JIT="off")
    assert out.strip() == "True torch.Size([1, 37, 256])"
