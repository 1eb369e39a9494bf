"""Why a translation stops. These pass through whatever handles errors in the API or in a model."""

from __future__ import annotations

from ..._compiler.journal import user_location
from ..._core.dims import Condition


class NoCounterpart(BaseException):
    """Something cannot be exported."""

    def __init__(self, reason: str, where: str = "") -> None:
        super().__init__(reason)
        self.reason, self.where = reason, where or user_location()
        self.what: str | None = None  # The call in the user's code, once that is known.

    def as_error(self) -> NotImplementedError:
        return NotImplementedError(
            f"jit.save: cannot export {self.what or 'this model'}, at {self.where}: {self.reason}."
        )


class Undecided(BaseException):
    """Python needs to know whether `condition` holds, and either may be so."""

    def __init__(self, condition: Condition, otherwise: NoCounterpart | None = None) -> None:
        super().__init__()
        self.condition = condition
        self.otherwise = otherwise  # What kept the two courses from being joined further in.


def is_refusal_of_sizes(error: Exception) -> bool:
    """Whether `error` is how eager mode would fail for the sizes that led to it."""
    kinds = (ValueError, IndexError, AssertionError, ZeroDivisionError)
    return isinstance(error, kinds) and not isinstance(error, RuntimeError)
