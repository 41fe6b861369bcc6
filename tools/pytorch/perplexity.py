"""Converts a model to each format and back to bf16, and reports its perplexity in transformers."""

import argparse
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from command import convert
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW = 512


def perplexity(folder: Path, text: str, windows: int) -> float:
    """The arithmetic is f32, so that only the weights differ."""
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    model, loading = loaded
    if any(loading.values()):
        sys.exit(f"{folder} did not load cleanly: {loading}")
    tokens = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids[0]
    if len(tokens) < windows * WINDOW:
        sys.exit(
            f"the text has {len(tokens)} tokens, and {windows} windows take {windows * WINDOW}"
        )
    with torch.inference_mode():
        rows = tokens[: windows * WINDOW].view(windows, 1, WINDOW)
        return math.exp(sum(model(row, labels=row).loss.item() for row in rows) / windows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder"
    )
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    parser.add_argument("--windows", type=int, default=8, help=f"each of {WINDOW} tokens")
    arguments = parser.parse_args()
    source = Path(arguments.model)
    if not source.is_dir():
        wanted = ["*.safetensors", "*.json", "*.txt"]
        source = Path(snapshot_download(arguments.model, allow_patterns=wanted))
    text = arguments.text.read_text()

    print("| Format | MB | Worst layer's error | Perplexity |\n|---|--:|--:|--:|")
    size = sum(path.stat().st_size for path in source.iterdir() if path.is_file())
    print(f"| original | {size / 1e6:.0f} | | {perplexity(source, text, arguments.windows):.2f} |")
    for to in ["fp8", "nvfp4", "mxfp4"]:
        with tempfile.TemporaryDirectory() as work:
            report = convert(source, Path(work, to), to)
            convert(Path(work, to), Path(work, "bf16"), "bf16")
            worst = max(layer["error"] or 0 for layer in report["layers"])
            result = perplexity(Path(work, "bf16"), text, arguments.windows)
        print(f"| `{to}` | {report['bytes'] / 1e6:.0f} | {worst:.3f} | {result:.2f} |")


if __name__ == "__main__":
    main()
