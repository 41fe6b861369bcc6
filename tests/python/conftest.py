"""These test the installed package, which './run wheel' builds."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    is_simulated = request.config.pluginmanager.has_plugin("simulated_tensors")
    if request.param == "cuda" and not (is_simulated or torch.cuda.is_available()):
        pytest.skip("this PyTorch has no GPU; test_simulated_gpu.py stands in")
    return request.param


@pytest.fixture
def hub_model():
    """The Hub id of a small real model."""
    import huggingface_hub

    hub_id = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        huggingface_hub.hf_hub_download(hub_id, "config.json")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    return hub_id


@pytest.fixture
def run_python(tmp_path):
    """Runs a script or its text, outside the checkout and with a cold cache, for its output."""

    def run(script, *arguments, python=sys.executable, **variables):
        if isinstance(script, str):
            (tmp_path / "script.py").write_text(textwrap.dedent(script))
            script = "script.py"
        environment = os.environ | {"BLOCKJIT_CACHE_DIR": str(tmp_path / "cache")} | variables
        done = subprocess.run(
            [python, script, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
