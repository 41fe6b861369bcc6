"""Runs the built blockjit command."""

import json
import subprocess
from pathlib import Path
from typing import Any

BLOCKJIT = Path(__file__).resolve().parents[2] / "build/bin/blockjit"


def convert(source: Path, destination: Path, to: str, *options: str) -> Any:  # noqa: ANN401
    """Returns the report."""
    command = [str(BLOCKJIT), "convert", str(source), str(destination), "--to", to, "--json"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)
