"""Averages of a program's parameters over its runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from .._core.state import hooked, recording
from .._core.tensor import Tensor
from ._building import add_call, create_global_var, require_static
from ._program import default_main_program
from ._scope import global_scope


class ExponentialMovingAverage:
    """Of the parameters that the default program has now.

    With the variable `thres_steps`, the decay is at most `(1 + thres_steps) / (10 + thres_steps)`.
    """

    def __init__(
        self, decay: float = 0.999, thres_steps: Tensor | None = None, name: str | None = None
    ) -> None:
        require_static("static.ExponentialMovingAverage")
        self._decay, self._steps, self._program = decay, thres_steps, default_main_program()
        self._parameters = [x for x in self._program.all_parameters() if x.do_model_average]
        self._sums = [create_global_var(x.shape, 0, x.dtype) for x in self._parameters]
        self._weight = create_global_var([], 0, "float32")  # What the sum of a constant 1 would be.
        self._originals: list[Tensor] = []

    def _update(self, steps: Tensor | None) -> None:
        share: Any = 1 - self._decay
        if steps is not None:
            share = (9 / (10 + steps.reshape([]).astype("float32"))).clip(share)
        with recording(False):
            values: list[Any] = [1, *self._parameters]
            for total, x in zip([self._weight, *self._sums], values):
                total.add_(((x - total) * share).astype(total.dtype))

    def update(self) -> None:
        """Add the step that updates the averages. Call it after `minimize`."""
        traits: Any = {"writes": [self._weight, *self._sums], "is_training": True}
        add_call("average", self._update, [self._steps], uses=self._parameters, typed=(), **traits)

    @contextlib.contextmanager
    def apply(self, executor: Any, need_restore: bool = True) -> Iterator[None]:
        """Inside, the parameters are their averages, corrected for the start at zero."""
        with hooked(None), recording(False):
            global_scope().take(self._program)
            if not self._weight:
                raise RuntimeError("ExponentialMovingAverage: no run has updated it yet.")
            self._originals = [x.clone() for x in self._parameters]
            for x, total in zip(self._parameters, self._sums):
                x.set_value((total / self._weight).astype(x.dtype))
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any) -> None:
        """Undo `apply`."""
        with hooked(None):
            for x, original in zip(self._parameters, self._originals):
                global_scope().claim(x).set_value(original)
