"""Prewarming and converting. Ctrl-C stops either, and so does an exception from `progress`."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from . import _core
from ._hub import local_path
from ._template import TemplateSpec, core_spec

AnyPath: TypeAlias = str | PathLike[str]
Progress: TypeAlias = Callable[[int, int], object]

INT8_INPUTS = "int8:1x32"


@dataclass(frozen=True)
class CacheCounts:
    """Counts of binaries, one a variant."""

    compiled: int
    cached: int
    """Found on disk."""


@dataclass(frozen=True)
class PrewarmReport:
    compiled: int
    cached: int
    oldest_driver: int
    """The oldest CUDA whose driver loads it all, such as 12040 for 12.4. 0 with no GPU target."""


@dataclass(frozen=True)
class ConvertReport:
    converted: dict[str, float | None]
    """Each layer, with its relative error if this call quantized it."""
    left_alone: dict[str, str]
    """Each layer that is not quantized, and why."""
    left_out: list[Path]
    """What the source folder has that is not copied, such as weights in other formats."""


def _listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def weights_format(name: str) -> str:
    return "e4m3:128x128" if name.lower() == "fp8" else name


def cache_counts() -> CacheCounts:
    """What this process has compiled, and found in its caches, so far.

    It leaves out a `prewarm` with a `cache_dir`, whose report has those counts.
    """
    return CacheCounts(*_core.counts())


def read_manifest(path: AnyPath) -> list[str]:
    """The specs of a text file with one a line, without repeats."""
    return _core.read_manifest(path)


def model_specs(
    model: AnyPath,
    *,
    tp: int = 1,
    a: str | None = None,
    b: str | None = None,
    out: str | None = None,
) -> list[str]:
    """The kernels of a checkpoint or a config.json, as `blockjit prewarm --model` finds them."""
    if a is not None:
        a = {"fp8": "e4m3:1x128", "int8": INT8_INPUTS}.get(a.lower(), a)
    return _core.model_specs(model, tp, a, b and weights_format(b), out)


def prewarm(
    specs: str | TemplateSpec | Iterable[str | TemplateSpec],
    *,
    targets: str | Iterable[str] = (),
    cache_dir: AnyPath | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> PrewarmReport:
    """Compiles into the cache, for this CPU or for `targets`, which this machine need not have.

    `progress(done, total)` counts variants. A failure is raised once the rest are built.
    """
    listed = [specs] if isinstance(specs, str | TemplateSpec) else specs
    done = _core.prewarm(
        [core_spec(x) for x in listed], _listed(targets), cache_dir, jobs, progress
    )
    return PrewarmReport(*done)


def convert(
    source: AnyPath,
    destination: AnyPath,
    to: str = "bf16",
    *,
    skip: str | Iterable[str] = (),
    block_size: int | None = None,
    allow_unscaled: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
    revision: str | None = None,
) -> ConvertReport:
    """Converts a checkpoint to "bf16", "f16", "f32", "fp8", "nvfp4" or "mxfp4".

    `source` is a folder, a file or a Hub id, and `revision` is a Hub model's branch, tag or commit.
    The other options are those of `blockjit convert`, and `progress(done, total)` counts bytes.
    After a stop, the same call resumes.
    """
    format, path = weights_format(to), local_path("convert", source, revision=revision)
    layers, left_out, notes = _core.convert(
        path, destination, format, _listed(skip), block_size, allow_unscaled, threads, progress
    )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return ConvertReport(
        converted={name: error for name, reason, error in layers if not reason},
        left_alone={name: reason for name, reason, _ in layers if reason},
        left_out=left_out,
    )
