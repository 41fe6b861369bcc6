"""Users' own templates from Python, against plain PyTorch. test_simulated_gpu.py has CUDA's."""

import copy
import pickle
import threading
import time

import blockjit
import numpy as np
import plain
import pytest
import torch
from operands import quantize_fp8_rows

RMSNORM = plain.ROOT / "examples/templates/rmsnorm_fp8.cpp"

# y = (x * factor + offset + bias + kExtra), negated if either flag but not both is set.
AFFINE = """
#include <blockjit/templates/elements.hpp>
#include "extra.hpp"

#pragma blockjit entry affine
#pragma blockjit constant int K
#pragma blockjit constant dtype Out = f32
#pragma blockjit constant bool Negate = false
#pragma blockjit input f32 x[M, K] strided
#pragma blockjit input f32 bias[K] optional
#pragma blockjit output Out y[M, K]
#pragma blockjit scalar float factor = 1
#pragma blockjit scalar int offset = 0
#pragma blockjit scalar bool flip = false
#pragma blockjit sweep int Unused = 1, 2
#pragma blockjit tasks M

void affine(const Args& args, long row) {
  for (long k = 0; k < K; ++k) {
    float value = args.x.row(row)[k] * args.factor + args.offset + kExtra;
    if (args.bias.data != nullptr) value += args.bias.data[k];
    blockjit::store<Out>(args.y.row(row), k, Negate != args.flip ? -value : value);
  }
}
"""


def set_extra(folder, value):
    (folder / "extra.hpp").write_text(f"constexpr float kExtra = {value};\n")


@pytest.fixture
def file(tmp_path):
    set_extra(tmp_path, 0)
    (tmp_path / "affine.cpp").write_text(AFFINE)
    return tmp_path / "affine.cpp"


@pytest.fixture
def source(file):
    return blockjit.Template(file)


@pytest.fixture
def affine(source):
    return blockjit.compile(source.spec(K=4))


def extra_of(kernel):
    y = torch.full((1, 4), torch.nan)
    kernel(x=torch.zeros(1, 4), y=y)
    return y[0, 0].item()


def test_a_template_knows_its_file(file, monkeypatch):
    monkeypatch.chdir(file.parent)
    source = blockjit.Template("affine.cpp")
    assert (source.path, source.is_cuda, len(source.hash)) == (file, False, 32)
    assert blockjit.Template(RMSNORM.with_suffix(".cu")).is_cuda


def test_a_call_takes_tensors_and_scalars_by_name(affine):
    x, bias, y = torch.randn(5, 8)[:, :4], torch.randn(4), torch.empty(5, 4)
    affine(y=y, x=x, bias=bias, factor=0.5, offset=3, flip=True)
    assert torch.equal(y, -(x * 0.5 + 3 + bias))
    affine(x=x, y=y, bias=None, factor=None)
    assert torch.equal(y, x)


def test_a_call_takes_numpys_arrays_and_scalars(affine):
    x, y = np.arange(8, dtype=np.float32).reshape(2, 4), np.empty((2, 4), np.float32)
    affine(x=x, y=y, factor=np.float32(2), offset=np.int8(-1), flip=np.True_, tasks=np.int64(2))
    assert np.array_equal(y, 1 - 2 * x)
    y.flags.writeable = False
    with pytest.raises(blockjit.ArgumentError, match=r"affine: y .*(writ|read-only|const)"):
        affine(x=x, y=y)


def test_the_calls_tasks_win_over_the_templates(affine):
    y = torch.zeros(3, 4)
    affine(x=torch.ones(3, 4), y=y, tasks=2)
    assert y[:, 0].tolist() == [1, 1, 0]


def test_constants_may_be_numpy_integers_flags_and_torch_dtypes(source):
    spec = source.spec(k=np.int32(4), Out=torch.bfloat16, Negate=True, m=(1, 8), variant="unused_2")
    assert str(spec) == (
        f"template m=1..8 file={source.path} K=4 Out=bf16 Negate=true variant=unused_2"
    )
    x, y = torch.randn(2, 4), torch.empty(2, 4, dtype=torch.bfloat16)
    kernel = blockjit.compile(spec)
    kernel(x=x, y=y)
    assert torch.equal(y, -x.bfloat16())
    assert (kernel.spec, kernel.variant(2)) == (str(spec), "unused_2")


@pytest.mark.parametrize(("m", "text"), [(3, "3"), (np.int64(3), "3"), ("2..9", "2..9")])
def test_m_is_a_number_or_a_range(source, m, text):
    assert f" m={text} " in str(source.spec(K=4, m=m))


def test_a_spec_may_be_text(file):
    set_extra(file.parent, 7)
    assert extra_of(blockjit.compile(f"template file={file} K=4")) == 7


def test_include_folders_and_options_reach_the_compiler(file):
    (file.parent / "extra.hpp").unlink()
    (folder := file.parent / "a b,c").mkdir()
    set_extra(folder, "EXTRA")
    source = blockjit.Template(file, include_dirs=[folder], compiler_options=["-DEXTRA=5"])
    assert extra_of(blockjit.compile(source.spec(K=4))) == 5
    assert extra_of(blockjit.compile(str(source.spec(K=4)))) == 5
    assert pickle.loads(pickle.dumps(source)).hash == source.hash


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({}, "constant K is missing"),
        ({"K": 4.0}, "K is a float"),
        ({"K": None}, "K is a NoneType"),
        ({"K": torch.tensor(4)}, "K is a Tensor"),
        ({"K": True}, "K is .*true.*whole number"),
        ({"K": 2**63}, "K is .*fits 64 bits"),
        ({"K": "4 options=-DX"}, "K is .*whole number"),
        ({"K": "\ud800"}, "K is .*whole number"),
        ({"K": 4, "k": 4}, "K is given twice"),
        ({"K": 4, "Out": torch.float64}, "Out is torch.float64"),
        ({"K": 4, "N": 4}, "no constant .N."),
        ({"K": 4, "m": 1.5}, "m is 1.5"),
        ({"K": 4, "m": (1, 2, 3)}, r"m is \(1, 2, 3\)"),
        ({"K": 4, "m": (9, 2)}, "m is 9..2"),
        ({"K": 4, "variant": 1}, "variant has 1"),
    ],
)
def test_a_wrong_constant_is_named(source, constants, message):
    with pytest.raises(blockjit.ArgumentError, match=message):
        source.spec(**constants)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": None}, "x is missing"),
        ({"z": 1}, "unknown argument .z."),
        ({"x": 1.0}, "x is a float, but must be a tensor"),
        ({"x": "text"}, "x is a str"),
        ({"x": torch.ones(2, 5)}, r"x has shape \[2, 5\]"),
        ({"x": torch.ones(2, 4).double()}, "x has dtype torch.float64"),
        ({"x": (torch.ones(2, 4),)}, "x has 1 item,"),
        ({"x": (torch.ones(2, 4), torch.ones(2))}, "x.scales is given"),
        ({"factor": torch.ones(())}, "factor is a .*Tensor"),
        ({"offset": 0.5}, "offset is a float"),
        ({"offset": 2**63}, "offset does not fit"),
        ({"flip": 1}, "flip is an int"),
        ({"tasks": "2"}, "tasks is a str"),
        ({"tasks": -1}, "tasks is -1"),
        ({"grid": 1}, "grid.* for a GPU"),
        ({"threads": (1, 1, 1, 1)}, "threads has 4 items"),
        ({"stream": 1}, "stream"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_written(affine, change, message):
    y = torch.zeros(2, 4)
    with pytest.raises(blockjit.ArgumentError, match=message):
        affine(**{"x": torch.ones(2, 4), "y": y} | change)
    assert not y.any()


def test_opening_names_what_is_wrong(file):
    with pytest.raises(blockjit.Error, match=r"absent\.cpp") as raised:
        blockjit.Template(file.with_name("absent.cpp"))
    assert raised.value.code == "bad_file"
    with pytest.raises(blockjit.ArgumentError, match="include_dirs has 3"):
        blockjit.Template(file, include_dirs=[3])
    with pytest.raises(blockjit.Error, match="-fplugin"):
        blockjit.Template(file, compiler_options="-fplugin=absent.so")
    with pytest.raises(blockjit.ArgumentError, match=r"Template\.spec"):
        blockjit.compile(blockjit.Template(file))


def test_a_compile_error_shows_the_file_and_line(file):
    set_extra(file.parent, "undeclared")
    with pytest.raises(blockjit.Error, match=r"extra\.hpp:1:.*undeclared") as raised:
        blockjit.compile(blockjit.Template(file).spec(K=4))
    assert raised.value.code == "compile_failed"


def test_an_edit_changes_nothing_until_the_next_opening(file, source):
    set_extra(file.parent, 1)
    edited = blockjit.Template(file)
    file.unlink()
    assert edited.hash != source.hash
    assert extra_of(blockjit.compile(source.spec(K=4))) == 0
    assert extra_of(blockjit.compile(edited.spec(K=4))) == 1


def test_a_pickle_gives_the_same_code_or_raises(file, source, affine):
    pickles = [pickle.dumps(each) for each in (source, source.spec(K=4), affine)]
    assert extra_of(pickle.loads(pickles[-1])) == 0
    set_extra(file.parent, 1)
    for each in pickles:
        with pytest.raises(blockjit.Error, match=r"affine\.cpp.* has changed"):
            pickle.loads(each)
    assert extra_of(copy.deepcopy(affine)) == 0


def test_a_kernel_names_its_own_file_though_an_identical_one_was_compiled(file, affine):
    (folder := file.parent / "moved").mkdir()
    for name in ("affine.cpp", "extra.hpp"):
        (file.parent / name).rename(folder / name)
    moved = blockjit.compile(blockjit.Template(folder / "affine.cpp").spec(K=4))
    assert moved.spec == affine.spec.replace("affine.cpp", "moved/affine.cpp")
    assert extra_of(pickle.loads(pickle.dumps(moved))) == 0


def test_a_prewarmed_folder_has_the_opened_sources_and_needs_no_compiler(file, source, run_python):
    set_extra(file.parent, 1)
    specs = [source.spec(K=4), f"template file={file} K=8"]
    assert blockjit.prewarm(specs, cache_dir=file.parent / "kernels").compiled == 2
    assert blockjit.prewarm(specs[0], cache_dir=file.parent / "kernels").cached == 1
    set_extra(file.parent, 0)
    script = """
        import blockjit, numpy as np
        y = np.empty((1, 4), np.float32)
        kernel = blockjit.compile(blockjit.Template("affine.cpp").spec(K=4))
        kernel(x=np.ones((1, 4), np.float32), y=y, factor=3)
        print(y.tolist(), blockjit.cache_counts().compiled)
    """
    deployed = {"BLOCKJIT_CACHE_PATH": "kernels", "BLOCKJIT_CLANG": "/absent"}
    assert run_python(script, **deployed) == "[[3.0, 3.0, 3.0, 3.0]] 0\n"


def test_backward_notices_that_an_output_was_overwritten(affine):
    x, y, leaf = torch.ones(2, 4), torch.ones(2, 4), torch.ones(2, 4, requires_grad=True)
    from_x, from_y = (x * leaf).sum(), (y * leaf).sum()
    affine(x=x, y=y)
    from_x.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        from_y.backward()


def test_python_runs_during_a_call(tmp_path):
    (tmp_path / "wait.cpp").write_text("""
        #pragma blockjit entry wait
        #pragma blockjit inout int32 state[1]
        #pragma blockjit tasks 1
        void wait(const Args& args, long) {
          volatile int* const state = args.state.data;
          *state = 1;
          for (long i = 0; i < 10000000000 && *state == 1; ++i) {}
          *state = *state + 10;
        }
    """)
    kernel = blockjit.compile(blockjit.Template(tmp_path / "wait.cpp").spec())
    state = np.zeros(1, np.int32)
    thread = threading.Thread(target=lambda: kernel(state=state))
    thread.start()
    while state[0] == 0 and thread.is_alive():
        time.sleep(0.001)
    state[0] = 2
    thread.join()
    assert state[0] == 12


def exactly_normalized(m, k):
    """Rows of 1 and -1 have a mean square of 1, so with no epsilon RMSNorm rounds nothing."""
    x, weight = torch.randn(m, k).sign().bfloat16(), torch.randn(k).bfloat16()
    return {"x": x, "weight": weight, "eps": 0}, x * weight


def test_the_example_is_pytorchs_rms_norm_in_fp8():
    kernel = blockjit.compile(blockjit.Template(RMSNORM).spec(K=256))
    out = codes, scales = torch.empty(9, 256, dtype=plain.E4M3), torch.empty(9, 2)
    x, weight = (3 * torch.randn(9, 256)).bfloat16(), torch.randn(256).bfloat16()
    kernel(x=x, weight=weight, out=out)
    truth = torch.nn.functional.rms_norm(x.double(), (256,), weight.double(), 1e-6)
    assert (plain.fp8_values(codes, scales, (1, 128)) - truth).norm() < 0.04 * truth.norm()

    inputs, normalized = exactly_normalized(9, 256)
    kernel(**inputs, out=out)
    for actual, expected in zip(out, quantize_fp8_rows(normalized)[:2], strict=True):
        plain.assert_same(actual, expected)
    assert (codes._version, scales._version, x._version) == (2, 2, 0)


@pytest.mark.parametrize("format", ["mxfp4", "mxfp4:swizzled"])
def test_an_output_may_be_fp4_with_swizzled_scales(format):
    inputs, normalized = exactly_normalized(5, 192)
    codes, scales = plain.quantize_fp4(normalized, 32)
    expected = codes, plain.swizzle(scales) if "swizzled" in format else scales
    out = [torch.full_like(each, 0xFF) for each in expected]
    blockjit.compile(blockjit.Template(RMSNORM).spec(K=192, Out=format))(**inputs, out=out)
    for actual, wanted in zip(out, expected, strict=True):
        plain.assert_same(actual, wanted)
