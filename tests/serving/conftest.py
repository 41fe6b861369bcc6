"""These test the installed package in real vLLM. './run test' installs both in .deps/vllm."""

import os
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "examples"), str(ROOT / "tests/python")]

from serve import SMALL_AND_PRIVATE  # noqa: E402

# An engine of one rank then runs in this process, and starts in a second or two.
os.environ |= SMALL_AND_PRIVATE | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


@pytest.fixture(scope="session", autouse=True)
def isolated_from_vllms_cache(tmp_path_factory):
    os.environ["VLLM_CACHE_ROOT"] = str(tmp_path_factory.mktemp("vllm"))
