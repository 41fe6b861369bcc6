class Error(RuntimeError):
    """What the library raises. `code` is the name of an `ErrorCode` in <blockjit/error.hpp>."""

    __module__ = "blockjit"

    def __init__(self, message: str, code: str = "unsupported") -> None:
        super().__init__(message)
        self.code = code


class ArgumentError(Error, ValueError):
    """A spec, a tensor, an option or a name is wrong. Nothing was written."""

    __module__ = "blockjit"

    def __init__(self, message: str, code: str = "invalid_argument") -> None:
        super().__init__(message, code)


def counted(count: int, noun: str) -> str:
    """Text such as "1 row" or "2 rows"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def of_code(message: str, code: str) -> Error:
    is_callers = code in ("invalid_spec", "invalid_argument")
    return (ArgumentError if is_callers else Error)(message, code)
