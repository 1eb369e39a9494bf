"""Tests of values inside a program. XLA cannot raise, so it reports them with its results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from ...._core.errors import OutOfRangeError


class Checks:
    def __init__(self, is_on: bool) -> None:
        self.is_on = is_on  # Eager calls are screened on the host before they are queued up.
        self.errors: list[Callable[[int], Exception]] = []
        self.all_passed: Any = None  # So far. None before the first.
        self._findings: list[Any] = []

    def forbid(self, wrong: Any, error: Callable[[int], Exception], culprit: Any = 0) -> None:
        """`error(culprit)` is raised if any element of `wrong` is true."""
        if self.is_on:
            failed = jnp.any(wrong)
            self.errors.append(error)
            self._findings += [failed, culprit]
            self.all_passed = ~failed if self.all_passed is None else self.all_passed & ~failed

    def within(self, name: str, index: Any, low: int, size: int, what: str = "index") -> None:
        if self.is_on and index.size:
            index = index.ravel().astype(np.int64)
            wrong = (index < low) | (index >= size)
            self.forbid(
                wrong,
                lambda at: OutOfRangeError(
                    f"{name}: {what} {at} is out of range for a size of {size}."
                ),
                index[jnp.argmax(wrong)],
            )

    def verdict(self) -> list[Any]:
        """One more result for the program, if it tests anything."""
        return [jnp.stack([jnp.int64(x) for x in self._findings])] if self.errors else []

    def error(self, verdict: Any) -> Exception | None:
        found = np.asarray(verdict).tolist()
        if not any(found[::2]):
            return None
        first = found[::2].index(1)
        return self.errors[first](found[2 * first + 1])
