"""Users' own kernel templates, and their specs. docs/templates.md teaches how to write one."""

import numbers
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, SupportsIndex, TypeAlias

from . import _core
from ._errors import ArgumentError, Error

if TYPE_CHECKING:
    import torch

_Path: TypeAlias = str | os.PathLike[str]
_DTYPE_NAMES = _core.dtype_names()


def _path(name: str, path: object) -> str:
    if isinstance(path, str | bytes | os.PathLike) and "\0" not in (text := os.fsdecode(path)):
        return text
    raise ArgumentError(f"template: {name} has {path!r}, which is not a path")


def _text(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise ArgumentError(f"template: {name} has {text!r}, which is not a str")
    # The library takes UTF-8, which has no lone surrogates.
    return text.encode(errors="backslashreplace").decode()


def _items(given: object) -> list[object]:
    """One path or option may stand for a list of them."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return list(given)
    return [given]


def _constant_text(name: str, value: object) -> str:
    """The library checks the text against the kind that the template declares."""
    torch = sys.modules.get("torch")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, str):
        return _text(name, value)
    if torch is not None and isinstance(value, torch.dtype):
        if (known := _DTYPE_NAMES.get(str(value).removeprefix("torch."))) is None:
            choices = ", ".join(_DTYPE_NAMES)
            raise ArgumentError(f"template: {name} is {value}, but must be one of {choices}")
        return known
    raise ArgumentError(
        f"template: {name} is a {type(value).__name__}, but a constant must be an int, a bool, "
        "a str or a torch.dtype"
    )


def _m_range(m: object) -> tuple[int, int] | None:
    if m is None:
        return None
    ends = list(m) if isinstance(m, tuple | list) else [m, m]
    if isinstance(m, str) and (found := re.fullmatch(r"([0-9]{1,19})(?:\.\.([0-9]{1,19}))?", m)):
        ends = [int(found[1]), int(found[2] or found[1])]
    sizes = [int(x) for x in ends if isinstance(x, numbers.Integral) and not isinstance(x, bool)]
    if len(ends) != 2 or len(sizes) != 2 or any(abs(size) >= 2**63 for size in sizes):
        raise ArgumentError(
            f"template: m is {m!r}, but must be a number, or a range such as (1, 64) or '1..64'"
        )
    return sizes[0], sizes[1]


def _need_unchanged(source: _core.Template, hash: str) -> None:
    if source.hash != hash:
        raise Error(
            f"{source.path}, or a file that it includes, has changed since it was opened, so this "
            "pickle would run other code. Restore the files, or open the template again",
            "bad_file",
        )


class TemplateSpec:
    """What `Template.spec` returns, for `compile` and `prewarm`. It holds the opened sources.

    It prints as the spec's text. That names the file, so compiling the text opens it again.
    """

    __module__ = "blockjit"

    def __init__(self, opened: _core.TemplateSpec) -> None:
        self._opened = opened

    def __str__(self) -> str:
        return self._opened.text

    def __repr__(self) -> str:
        return f"<blockjit.TemplateSpec {str(self)!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen_spec, (str(self), self._opened.source.hash)

    def __copy__(self) -> "TemplateSpec":
        return self

    def __deepcopy__(self, memo: object) -> "TemplateSpec":
        return self


class Template:
    """The source of a kernel of your own: CUDA if its name ends in `.cu`, or else C++ for CPUs.

    Opening reads the file and all that it includes, once, and needs no compiler. A pickle holds
    only the path and the hash, so loading one raises if the files have changed.

    A template is code, and runs with the rights of the process. Open only those that you trust.
    """

    __module__ = "blockjit"

    def __init__(
        self,
        path: _Path,
        *,
        include_dirs: _Path | Iterable[_Path] = (),
        compiler_options: str | Iterable[str] = (),
    ) -> None:
        folders = [Path(_path("include_dirs", each)).absolute() for each in _items(include_dirs)]
        options = [_text("compiler_options", each) for each in _items(compiler_options)]
        self._opened = _core.open_template(_path("path", path), folders, options)
        self._options = folders, options

    @property
    def path(self) -> Path:
        """Absolute."""
        return self._opened.path

    @property
    def hash(self) -> str:
        """32 hex digits that cover the files and the compiler options, but not where files lie."""
        return self._opened.hash

    @property
    def is_cuda(self) -> bool:
        return self._opened.is_cuda

    def spec(
        self,
        /,
        *,
        m: SupportsIndex | tuple[int, int] | str | None = None,
        variant: str | None = None,
        **constants: "SupportsIndex | str | torch.dtype",
    ) -> TemplateSpec:
        """Gives the constants their values. One that is left out has its default, or is swept.

        `m` is the batch sizes to serve: one, or a closed range such as (1, 64) or "1..64".
        """
        texts = {name: _constant_text(name, value) for name, value in constants.items()}
        pinned = "" if variant is None else _text("variant", variant)
        return TemplateSpec(_core.template_spec(self._opened, _m_range(m), pinned, texts))

    def __repr__(self) -> str:
        return f"<blockjit.Template {str(self.path)!r} {self.hash}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen, (self.path, *self._options, self.hash)

    def __copy__(self) -> "Template":
        return self

    def __deepcopy__(self, memo: object) -> "Template":
        return self


def _reopen(path: Path, folders: list[Path], options: list[str], hash: str) -> Template:
    source = Template(path, include_dirs=folders, compiler_options=options)
    _need_unchanged(source._opened, hash)
    return source


def _reopen_spec(text: str, hash: str) -> TemplateSpec:
    opened = _core.parse_template_spec(text)
    _need_unchanged(opened.source, hash)
    return TemplateSpec(opened)


def core_spec(spec: str | TemplateSpec) -> str | _core.TemplateSpec:
    return spec._opened if isinstance(spec, TemplateSpec) else spec
