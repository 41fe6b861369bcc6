import blockjit
import plain
import pytest
import tiny_gpt_oss

SIMULATOR = plain.ROOT / "build/cuda_sim"


@pytest.fixture
def on_simulator(run_python):
    if not (SIMULATOR / "libcuda.so.1").exists():
        pytest.skip("the simulator is not built; './run test' builds it")
    return lambda script, *arguments, card="89", **variables: run_python(
        plain.ROOT / "tests/python" / script,
        *arguments,
        LD_LIBRARY_PATH=str(SIMULATOR),
        CUDA_SIM_DEVICES=card,
        **variables,
    )


def test_the_compat_calls_give_the_cpus_results(on_simulator):
    assert on_simulator("on_simulator.py") == "11 results match, on the current stream\n"


def test_dlpack_is_told_the_stream(on_simulator):
    assert on_simulator("dlpack_on_simulator.py") == "the kernel waited for its inputs\n"


def test_cuda_templates_run_on_the_current_stream(on_simulator):
    assert on_simulator("template_on_simulator.py") == "the templates ran on the current stream\n"


def test_the_vllm_plugins_dense_layers_run_on_the_current_stream(on_simulator):
    assert on_simulator("plugin_on_simulator.py") == "2 layers match\n"


@pytest.mark.parametrize(
    ("card", "names", "count"),
    [("86", "pack or unquantized", 26), ("90", "packed_weights and mxfp4 or packs_where", 3)],
)
def test_the_gpu_tests_of_packed_and_unquantized_weights_pass(on_simulator, card, names, count):
    output = on_simulator(
        "pytest_on_simulator.py", f"cuda and ({names}) and not experts", card=card
    )
    assert output.splitlines()[-1].startswith(f"{count} passed, ")


@pytest.mark.parametrize("card", ["86", "90", "100", "120"] if plain.IS_FULL else ["86"])
def test_the_gpu_tests_of_experts_pass(on_simulator, card):
    # `torch.compile` cannot trace the stand-in tensors, and a whole model has the last test here.
    names = "cuda and experts and not compiled and not models"
    output = on_simulator("pytest_on_simulator.py", names, card=card)
    assert output.splitlines()[-1].startswith("22 passed, ")


def test_fake_cuda_tensors_have_the_real_shapes(on_simulator):
    assert on_simulator("fakes_on_simulator.py") == "the shapes match\n"


def test_a_folder_that_was_prewarmed_with_no_gpu_serves_a_models_experts(on_simulator, tmp_path):
    tiny_gpt_oss.write(tmp_path)
    listed = blockjit.model_specs(tmp_path / "mxfp4", a="bf16")
    specs = [each for each in listed if each.startswith("experts")]  # It quantizes no other layer.
    # This one is how the check asks for the card's target.
    specs.append("quantize k=32 in=f32 out=mxfp4")
    blockjit.prewarm(specs, targets="sm_86", cache_dir=tmp_path / "kernels")
    deployed = {"BLOCKJIT_CACHE_PATH": "kernels", "BLOCKJIT_JIT": "off"}
    assert on_simulator("model_on_simulator.py", card="86", **deployed) == "0 compiled\n"
