"""For the originals' keywords that have another name here, or that we cannot honour."""

import functools
from collections.abc import Callable
from typing import TypeVar

from .._errors import ArgumentError

_Result = TypeVar("_Result")


def also_named(**ours: str) -> Callable[[Callable[..., _Result]], Callable[..., _Result]]:
    """Lets a function take each of these keywords for the parameter that is its value."""

    def decorate(function: Callable[..., _Result]) -> Callable[..., _Result]:
        @functools.wraps(function)
        def call(*arguments: object, **keywords: object) -> _Result:
            renamed = {ours.get(name, name): value for name, value in keywords.items()}
            if len(renamed) != len(keywords):
                raise TypeError(
                    f"{function.__name__}() got two names for one argument: {', '.join(keywords)}"
                )
            return function(*arguments, **renamed)

        return call

    return decorate


def cannot_honour(keyword: str, value: object, reason: str) -> ArgumentError:
    return ArgumentError(f"blockjit cannot honour {keyword}={value!r}: {reason}", "unsupported")
