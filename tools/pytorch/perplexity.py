"""A model's perplexity in each format.

The weights are converted back to bf16 and run by transformers. FP4 also runs on our kernels, with
its activations as they are, rounded to int8, and rounded to FP4.
"""

import argparse
import functools
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import blockjit
import torch
from blockjit._hub import local_path
from command import convert
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW = 512


def perplexity(model: Any, windows: torch.Tensor) -> float:  # noqa: ANN401
    with torch.inference_mode():
        return math.exp(sum(model(row, labels=row).loss.item() for row in windows) / len(windows))


def in_transformers(folder: Path) -> Any:  # noqa: ANN401
    """The arithmetic is f32, so that only the weights differ."""
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    model, loading = loaded
    if any(loading.values()):
        sys.exit(f"{folder} did not load cleanly: {loading}")
    return model


def with_nvfp4_inputs(folder: Path, sample: torch.Tensor) -> Any:  # noqa: ANN401
    """`convert` stores no input scales, so each comes from a layer's largest input on `sample`."""
    model = blockjit.nn.load_model(folder, dtype=torch.float32, pack=False)
    layers = {
        each: name for name, each in model.named_modules() if isinstance(each, blockjit.nn.Linear)
    }
    largest: dict[torch.nn.Module, torch.Tensor] = {}
    for layer in layers:
        layer.register_forward_pre_hook(lambda own, x: largest.update({own: x[0].abs().max()}))
    model(sample)
    for layer, name in layers.items():
        rounding = blockjit.nn.Linear(
            layer.weight,
            layer.scales,
            layer.format,
            layer.bias,
            decode_scale=layer.alpha,
            quantize_input=True,
            input_decode_scale=largest[layer] / 2688,
        )
        model.set_submodule(name, rounding)
    return model


def on_our_kernels(folder: Path, to: str, windows: torch.Tensor, sample: torch.Tensor) -> str:
    """The cells of W4A16, W4A8 and W4A4."""
    if to == "fp8":
        return " | |"
    load = functools.partial(blockjit.nn.load_model, folder, dtype=torch.float32)
    both = with_nvfp4_inputs(folder, sample) if to == "nvfp4" else load(quantize_input=True)
    models = (load(), load(quantize_input="int8"), both)
    return " | ".join(f"{perplexity(model, windows):.2f}" for model in models)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder"
    )
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    parser.add_argument("--windows", type=int, default=8, help=f"each of {WINDOW} tokens")
    arguments = parser.parse_args()
    source = local_path("perplexity", arguments.model)
    text, needed = arguments.text.read_text(), (arguments.windows + 1) * WINDOW
    tokens = AutoTokenizer.from_pretrained(source)(text, return_tensors="pt").input_ids[0]
    if len(tokens) < needed:
        sys.exit(
            f"the text has {len(tokens)} tokens, but with one to calibrate on, it needs {needed}"
        )
    rows = tokens[:needed].view(-1, 1, WINDOW)
    windows, sample = rows[:-1], rows[-1]

    print("| Format | MB | Worst layer's error | Perplexity | W4A16 | W4A8 | W4A4 |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    size = sum(path.stat().st_size for path in source.iterdir() if path.is_file())
    original = perplexity(in_transformers(source), windows)
    print(f"| original | {size / 1e6:.0f} | | {original:.2f} | | | |")
    for to in ["fp8", "nvfp4", "mxfp4"]:
        with tempfile.TemporaryDirectory() as work:
            report = convert(source, Path(work, to), to)
            convert(Path(work, to), Path(work, "bf16"), "bf16")
            worst = max(layer["error"] or 0 for layer in report["layers"])
            theirs = perplexity(in_transformers(Path(work, "bf16")), windows)
            ours = on_our_kernels(Path(work, to), to, windows, sample)
        print(f"| `{to}` | {report['bytes'] / 1e6:.0f} | {worst:.3f} | {theirs:.2f} | {ours} |")


if __name__ == "__main__":
    main()
