import os
import re
from pathlib import Path

import pytest

BUILD_SETTINGS = Path(__file__).parents[1] / "build/CMakeCache.txt"


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    for name in list(os.environ):
        if name.startswith("BLOCKJIT_") and name != "BLOCKJIT_TEST_FULL":
            del os.environ[name]
    os.environ["BLOCKJIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))
    # A wheel does not know where the build found NVRTC, and the machine may have no other.
    if BUILD_SETTINGS.exists():
        found = re.search("BLOCKJIT_NVRTC_LIBRARY:FILEPATH=(/.*)", BUILD_SETTINGS.read_text())
        if found:
            os.environ["BLOCKJIT_NVRTC"] = found[1]
