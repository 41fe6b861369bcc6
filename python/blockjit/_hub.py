"""Finds a model on this machine, or downloads it from the Hugging Face Hub."""

import importlib.util
import re
from os import PathLike
from pathlib import Path
from typing import Any

from ._errors import ArgumentError, Error

# The keywords of `local_path` that say what to download, and how.
DOWNLOAD_OPTIONS = ("revision", "cache_dir", "token", "force_download", "local_files_only")

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.safetensors)")
# A repository often has the same weights in several formats, and what was left from training.
_UNUSED_FILES = (
    *(f"*.{ending}" for ending in ("gguf", "onnx", "onnx_data", "msgpack", "h5", "ot", "tflite")),
    *("*.nemo", "pytorch_model*", "training_args.bin", "optimizer.*", "consolidated*.pth"),
    *(f"{folder}/*" for folder in ("original", "onnx", "openvino", "coreml", "metal", "runs")),
    "checkpoint-*/*",
)
# Mistral's own files, which may be a second copy of the model or the only one.
_MISTRAL_FILES = "consolidated*"


def _download(hub_id: str, subfolder: str, options: dict[str, Any]) -> Path:
    import huggingface_hub

    prefix = f"{Path(subfolder).as_posix()}/" if subfolder else ""

    def all_but(*patterns: str) -> Path:
        root = huggingface_hub.snapshot_download(
            hub_id,
            allow_patterns=f"{prefix}*",
            ignore_patterns=[prefix + pattern for pattern in patterns],
            **options,
        )
        return Path(str(root), subfolder)

    folder = all_but(*_UNUSED_FILES, _MISTRAL_FILES)
    return folder if any(folder.glob("*.safetensors")) else all_but(*_UNUSED_FILES)


def local_path(
    caller: str,
    source: str | PathLike[str],
    subfolder: str = "",
    **options: Any,  # noqa: ANN401
) -> Path:
    """A `str` that is no file or folder here is a Hub id, if it has the form of one."""
    if not isinstance(source, str) or Path(source).exists() or not _HUB_ID.fullmatch(source):
        if (revision := options.get("revision")) not in (None, "main"):
            raise ArgumentError(f"{caller}: revision is {revision!r}, but {source} is no Hub id")
        return Path(source, subfolder)
    absent = f"{caller}: there is no file or folder {source!r}"
    if importlib.util.find_spec("huggingface_hub") is None:
        raise Error(f"{absent}. If that is a Hub id, install huggingface_hub", "bad_file")
    try:
        return _download(source, subfolder, options)
    except (OSError, ValueError) as error:
        raise Error(f"{absent}, and as a Hub id it gave: {error}", "bad_file") from error
