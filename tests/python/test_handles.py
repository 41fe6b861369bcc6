import pickle
import threading

import blockjit
import numpy as np
import plain
import pytest
import torch
from small_models import small_model

SPEC = "gemm n=40 k=256 a=f32 b=e4m3:128x128 out=f32"


def problem():
    x, codes, scales = torch.randn(3, 256), plain.random_fp8(40, 256), torch.randn(1, 2)
    return x, codes, scales, x.double() @ plain.fp8_values(codes, scales, (128, 128)).T


def test_a_handle_writes_its_view_and_nothing_else():
    x, codes, scales, expected = problem()
    gemm = blockjit.compile(SPEC.upper(), torch.device("cpu"))
    assert (gemm.spec, gemm.device) == (SPEC, "cpu")
    assert gemm.variant(1) != gemm.variant(512)
    workspace = torch.empty(gemm.workspace_bytes(3), dtype=torch.uint8)
    for weights in (codes, blockjit.pack(codes, "e4m3:128x128")):
        whole = torch.zeros(3, 50)
        gemm(
            a=x.requires_grad_(),
            b=(weights, scales),
            out=whole[:, 5:45],
            alpha=torch.tensor(2.0),
            workspace=workspace,
        )
        plain.assert_near(whole, torch.nn.functional.pad(2 * expected, (5, 5)))


def test_numpy_arrays_pass_with_bytes_for_the_types_that_it_lacks():
    x = torch.randn(5, 64).bfloat16()
    codes, scales = np.empty((5, 32), np.uint8), np.empty((5, 4), np.uint8)
    g, out = np.empty((), np.float32), np.empty((5, 64), np.float32)
    bits = x.view(torch.uint16).numpy()
    bits.flags.writeable = False
    quantize = blockjit.compile("quantize k=64 in=bf16 out=nvfp4")
    quantize(input=bits, out=(codes, scales), computed_encode_scale=g)
    expected = plain.quantize_fp4(x, 16, float(g))
    plain.assert_same(torch.from_numpy(codes), expected[0])

    dequantize = blockjit.compile("dequantize k=64 in=nvfp4 out=f32")
    dequantize(input=(codes, scales), out=out[::-1], decode_scale=np.ones(1, np.float32))
    plain.assert_same(torch.from_numpy(out).flip(0), plain.fp4_values(*expected, 16))

    swizzled = bytearray(512)
    blockjit.compile("relayout k=64 in=nvfp4 out=nvfp4:swizzled")(input=scales, out=swizzled)
    assert swizzled == plain.swizzle(expected[1]).numpy().tobytes()

    out.flags.writeable = False
    with pytest.raises(blockjit.ArgumentError, match="out is a view of const data"):
        dequantize(input=(codes, scales), out=out, decode_scale=g)


def test_errors_name_the_argument_and_nothing_is_written():
    x, codes, scales, _ = problem()
    out = torch.zeros(3, 40)
    gemm = blockjit.compile(SPEC)
    for words, change in {
        "a has dtype bf16, but must be f32": {"a": x.bfloat16()},
        "a has dtype torch.int16": {"a": x.short()},
        "a has dtype float64": {"a": x.double().numpy()},
        "b has dtype e5m2, but must be e4m3": {"b": (codes.view(torch.float8_e5m2), scales)},
        "a has 4 dimensions": {"a": x[None, None]},
        "a is on meta": {"a": x.to("meta")},
        "a has the negative bit": {"a": torch.complex(x, x).conj().imag},
        "a is a str": {"a": "x"},
        "a is missing": {"a": None},
        "b.scales is missing": {"b": codes},
        "b has 3 items": {"b": (codes, scales, scales)},
        "rows overlap": {"out": out[0].expand(3, -1)},
        "workspace has 1 byte,": {"workspace": torch.empty(1, dtype=torch.uint8)},
    }.items():
        with pytest.raises(blockjit.ArgumentError, match=words):
            gemm(**{"a": x, "b": (codes, scales), "out": out} | change)
    assert not out.any()


def test_errors_keep_their_code_through_pickle(tmp_path):
    for kind, code, call in [
        (ValueError, "invalid_spec", lambda: blockjit.compile("gmem")),
        (ValueError, "invalid_argument", lambda: blockjit.compile(SPEC, "tpu")),
        (RuntimeError, "bad_file", lambda: blockjit.read_manifest(tmp_path / "caf\udce9")),
    ]:
        with pytest.raises(kind) as caught:
            call()
        copy = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(copy, blockjit.Error)
        assert (type(copy), copy.code, str(copy)) == (caught.type, code, str(caught.value))


def test_a_call_releases_the_gil():
    """Another thread sees the output half written, which it could not if the call held the GIL."""
    m, n, k = 2048, 1024, 2048
    gemm = blockjit.compile(f"gemm n={n} k={k} a=f32 b=e4m3:tensor out=f32")
    weights = (torch.ones(n, k).to(plain.E4M3), torch.ones(()))
    seen = set()
    for _ in range(20):
        out = np.zeros((m, n), np.float32)
        ends = memoryview(out).cast("B")[3 :: out.nbytes - 4]
        caller = threading.Thread(
            target=gemm, kwargs={"a": torch.ones(m, k), "b": weights, "out": out}
        )
        caller.start()
        while caller.is_alive():
            seen.add(bytes(ends).count(0))
        if 1 in seen:
            break
    assert 1 in seen


def test_prewarm_then_run_a_model_with_compiling_off(tmp_path, run_python):
    small_model("qwen2").save_pretrained(tmp_path / "plain")
    report = blockjit.convert(tmp_path / "plain", tmp_path / "model", "fp8", skip="*.o_proj")
    assert 0 < report.converted["model.layers.0.mlp.up_proj"] < 0.05
    assert "model.layers.0.self_attn.o_proj" in report.left_alone

    specs, steps = blockjit.model_specs(tmp_path / "model"), []
    cold = blockjit.prewarm(
        specs, cache_dir=tmp_path / "kernels", progress=lambda *step: steps.append(step)
    )
    assert steps[-1] == (cold.compiled, cold.compiled)
    assert blockjit.read_manifest(tmp_path / "kernels/manifest.txt") == specs
    assert blockjit.prewarm(specs, cache_dir=tmp_path / "kernels").cached == cold.compiled
    script = """
        import blockjit, torch
        for quantize_input in (False, True):
            blockjit.nn.load_model("model", quantize_input=quantize_input)(torch.arange(9)[None])
        counts = blockjit.cache_counts()
        print(counts.compiled, counts.cached > 0)
        try:
            blockjit.compile("quantize k=1 in=f32 out=e4m3:row")
        except blockjit.Error as error:
            print(error.code)
    """
    assert (
        run_python(script, BLOCKJIT_JIT="off", BLOCKJIT_CACHE_PATH="kernels")
        == "0 True\nnot_cached\n"
    )


def test_an_exception_from_progress_stops_a_prewarm(tmp_path):
    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        blockjit.prewarm(SPEC, targets="generic", cache_dir=tmp_path, progress=stop)
    assert not (tmp_path / "manifest.txt").exists()


def test_a_handle_runs_inside_a_compiled_function(tmp_path):
    x, codes, scales, expected = problem()
    gemm = blockjit.compile(SPEC)
    (tmp_path / "twice.cpp").write_text("""
        #pragma blockjit entry twice
        #pragma blockjit inout f32 y[M, 40]
        #pragma blockjit tasks M
        void twice(const Args& args, long row) {
          for (int i = 0; i < 40; ++i) args.y.row(row)[i] *= 2;
        }""")
    twice = blockjit.compile(blockjit.Template(tmp_path / "twice.cpp").spec())

    @torch.compile(backend="aot_eager")
    def model(x):
        y = torch.empty(len(x), 40)
        gemm(a=-x, b=(codes, scales), out=y)
        twice(y=y)
        return y + 1

    # Other numbers of rows make PyTorch trace it again.
    for rows in (3, 3, 2, 1):
        wanted = 1 - 2 * expected[:rows]
        assert (model(x[:rows]) - wanted).norm() < 1e-5 * wanted.norm()
