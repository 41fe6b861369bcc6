import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    # A wheel needs to be told where NVRTC is, if the machine has no toolkit.
    for name in list(os.environ):
        if name.startswith("BLOCKJIT_") and name not in ("BLOCKJIT_TEST_FULL", "BLOCKJIT_NVRTC"):
            del os.environ[name]
    os.environ["BLOCKJIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))
