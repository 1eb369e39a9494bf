"""Error types. Each is also the built-in type that Paddle raises for the same mistake."""

import sys


class ShapeError(ValueError):
    """Shapes that an operation cannot work with."""


class DTypeError(TypeError, ValueError, RuntimeError):
    """Element types that an operation cannot work with. Paddle may lack a kernel for them."""


class GraphFreedError(SystemError, RuntimeError):
    """A backward pass reached tensors that an earlier one had freed."""


class OutOfRangeError(IndexError, ValueError):
    """An index or a label that names no element."""


def add_note(error: BaseException, note: str) -> None:
    """Have `note` printed under the message of `error`."""
    if sys.version_info >= (3, 11):
        error.add_note(note)
    elif len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]}\n{note}",)
