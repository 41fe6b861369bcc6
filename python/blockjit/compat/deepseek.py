"""In place of the scripts that cast a DeepSeek checkpoint from FP8 to bf16."""

from os import PathLike

from .._deployment import convert
from .._errors import ArgumentError

__all__ = ["convert_fp8_to_bf16"]


def convert_fp8_to_bf16(
    fp8_path: str | PathLike[str],
    bf16_path: str | PathLike[str],
    device: object = "auto",
    block_size: int = 128,
) -> None:
    """Writes the folder `bf16_path`, which must be new or empty. Shards keep their names.

    It runs on the CPU whatever the `device`, since the disk sets its speed. `block_size` is for a
    checkpoint whose config gives none.
    """
    if str(device).partition(":")[0] not in ("auto", "cpu", "cuda"):
        raise ArgumentError(f"device is {device!r}, but must be 'auto', 'cpu' or 'cuda'")
    convert(fp8_path, bf16_path, "bf16", block_size=None if block_size == 128 else block_size)
