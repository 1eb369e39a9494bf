"""Tests of values inside a program. XLA cannot raise, so it reports them with its results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...._core.errors import OutOfRangeError


class Checks:
    """A verdict is three zeros, or the number of a program, that of its check, and the culprit.

    Without one to begin with, nothing is tested: eager calls are screened before they are queued.
    """

    def __init__(self, verdict: Any = None, program: int = 0) -> None:
        self.is_on, self.verdict, self._program = verdict is not None, verdict, program
        self.errors: list[Callable[[int], Exception]] = []

    @property
    def all_passed(self) -> Any:
        """So far, in this program and in earlier ones."""
        return self.verdict[0] == 0

    def unless_failed(self, new: Any, old: Any) -> Any:
        return jnp.where(self.all_passed, new, old) if self.is_on else new

    def forbid(self, wrong: Any, error: Callable[[int], Exception], culprit: Any = 0) -> None:
        """`error(culprit)` is raised if any element of `wrong` is true."""
        if self.is_on:
            finding = jnp.where(
                np.arange(3) == 2, culprit, np.array([self._program, len(self.errors), 0])
            )
            self.verdict = jnp.where(self.all_passed & jnp.any(wrong), finding, self.verdict)
            self.errors.append(error)

    def within(self, name: str, index: Any, low: int, size: int, what: str = "index") -> None:
        if self.is_on and index.size:
            index = index.ravel().astype(np.int64)
            wrong = (index < low) | (index >= size)
            first = jnp.where(wrong, jnp.arange(index.size), index.size).min()
            self.forbid(
                first < index.size,
                lambda at: OutOfRangeError(
                    f"{name}: {what} {at} is out of range for a size of {size}."
                ),
                lax.dynamic_index_in_dim(index, first, 0, False, allow_negative_indices=False),
            )
