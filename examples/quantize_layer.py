"""Quantizes one layer of a Hugging Face model to FP8 in 128x128 blocks, for run_layer."""

import argparse
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

BLOCK = 128
LARGEST_E4M3 = np.float32(448)


def quantize(weight: NDArray[np.float32]) -> tuple[NDArray[np.generic], NDArray[np.float32]]:
    """Returns the E4M3 codes and a scale for each block. Edge blocks may be partial."""
    n, k = weight.shape
    padded = np.pad(weight, ((0, -n % BLOCK), (0, -k % BLOCK)))
    blocks = padded.reshape(-1, BLOCK, padded.shape[1] // BLOCK, BLOCK)
    amax = np.abs(blocks).max(axis=(1, 3))
    scales = np.where(amax == 0, np.float32(1), amax / LARGEST_E4M3)
    scaled = (blocks / scales[:, None, :, None]).reshape(padded.shape)[:n, :k]
    return scaled.clip(-LARGEST_E4M3, LARGEST_E4M3).astype(ml_dtypes.float8_e4m3fn), scales


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the safetensors file to make")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--layer", default="model.layers.0.mlp.up_proj")
    arguments = parser.parse_args()
    if arguments.output.exists():
        sys.exit(f"{arguments.output} exists; remove it or name another file")

    name = f"{arguments.layer}.weight"
    with safe_open(hf_hub_download(arguments.model, "model.safetensors"), "numpy") as source:
        if name not in set(source.keys()) or len(source.get_slice(name).get_shape()) != 2:
            sys.exit(f"{arguments.model} has no matrix {name}")
        codes, scales = quantize(source.get_tensor(name).astype(np.float32))
    save_file({name: codes, f"{name}_scale_inv": scales}, arguments.output)


if __name__ == "__main__":
    main()
