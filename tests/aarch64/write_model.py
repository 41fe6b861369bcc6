"""Writes a model with one layer of each float type into the folder that is named.

Its rows differ in size by many octaves. Some hold only zeros, subnormals or ties for rounding."""

import json
import random
import struct
import sys
from pathlib import Path

ROWS, COLUMNS = 200, 384
PACKERS = {
    "F32": lambda value: struct.pack("<f", value),
    "BF16": lambda value: struct.pack("<f", value)[2:],
    "F16": lambda value: struct.pack("<e", value),
}


def value_in(row: int, dtype: str) -> float:
    if row % 16 == 0:
        return random.choice([0.0, -0.0])
    if row % 16 == 1:
        return random.gauss(0, 2.0**-18 if dtype == "F16" else 2.0**-130)
    if row % 16 == 2:
        return random.randint(-24, 24) / 4
    return random.gauss(0, 2.0 ** (row % 23 - 14))


def main() -> None:
    random.seed(1)
    tensors, data = {}, b""
    for layer, (dtype, pack) in enumerate(PACKERS.items()):
        values = b"".join(pack(value_in(row, dtype)) for row in range(ROWS) for _ in range(COLUMNS))
        tensors[f"model.layers.{layer}.mlp.up_proj.weight"] = {
            "dtype": dtype,
            "shape": [ROWS, COLUMNS],
            "data_offsets": [len(data), len(data) + len(values)],
        }
        data += values
    header = json.dumps(tensors).ljust(512).encode()
    folder = Path(sys.argv[1])
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "llama", "torch_dtype": "bfloat16"}')
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)


if __name__ == "__main__":
    main()
