"""The limited-memory BFGS method."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

from .._autograd.backward import gradient_of
from .._autograd.writes import update
from .._core.state import recording
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from .._ops.operands import flattened, widen
from .._primitives.assignment import store
from .._primitives.composite import zeros_like
from .._primitives.differentiation import dense
from .._primitives.elementwise import astype
from .._primitives.movement import concat, narrow, reshape
from ._groups import own_rate
from ._line_search import Trial, strong_wolfe
from ._optimizer import Clip, Decay, Optimizer, Pairs, Parameters
from .lr import LRScheduler

_LEAST_CURVATURE = 1e-10  # A pair with less would spoil the estimate of the inverse Hessian.


def _largest(x: Tensor) -> float:
    return float(abs(x).max())


def _joined(parts: list[Tensor]) -> Tensor:
    dtype = max((widen(part).dtype for part in parts), key=lambda each: each.itemsize)
    return concat(*(astype(flattened(part), dtype) for part in parts), axis=0)


class LBFGS(Optimizer):
    """A quasi-Newton method. Each `step` runs up to `max_iter` iterations.

    It remembers `history_size` moves. Without `line_search_fn='strong_wolfe'`, every move has the
    length `learning_rate`. All the parameters form one vector, so groups can have no options.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay or None, grad_clip, name)
        self._refuse_options()
        known = line_search_fn in (None, "strong_wolfe")
        self._require(known, "line_search_fn", line_search_fn, "None or 'strong_wolfe'")
        self._require(history_size >= 0, "history_size", history_size, "at least 0")
        self.max_iter, self.max_eval = max_iter, max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.history_size, self.line_search_fn = history_size, line_search_fn
        self.state: dict[str, Any] = {}  # Its keys are Paddle's.

    def _refuse_options(self) -> None:
        if self.regularization or any(
            self._option(group, "grad_clip")
            or group.get("weight_decay")
            or group.get("learning_rate", 1) != 1
            for group in self._groups()
        ):
            raise NotImplementedError(
                "LBFGS: the gradient must be that of the loss, so weight_decay, grad_clip and a "
                "group's own options are not supported. Add a penalty to the loss instead."
            )
        for parameter in self._trained():
            if (
                own_rate(parameter) != 1
                or self._penalty({}, getattr(parameter, "regularizer", None))[0]
            ):
                raise NotImplementedError(
                    f"LBFGS: {parameter.name} has a learning rate or a regularizer of its own, "
                    "which is not supported. Reset its optimize_attr and its regularizer."
                )

    def _trained(self) -> list[Tensor]:
        return [parameter for parameter in self._parameters() if not parameter.stop_gradient]

    def _evaluate(self, closure: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        """The loss, and its gradient as one vector."""
        with recording(True):
            loss = closure()
        self.state["func_evals"] = self.state.get("func_evals", 0) + 1
        grads = [(parameter, gradient_of(parameter)) for parameter in self._trained()]
        return loss, _joined([zeros_like(p) if g is None else dense(g) for p, g in grads])

    def _move_to(self, point: Tensor) -> None:
        ends = itertools.accumulate((math.prod(p._shape) for p in self._trained()), initial=0)
        for parameter, bounds in zip(self._trained(), itertools.pairwise(ends)):
            part = reshape(narrow(point, 0, range(*bounds)), shape=parameter._shape)
            update(store, parameter, astype(part, parameter.dtype))

    def _attempt(self, closure: Any, origin: Tensor, direction: Tensor, step: float) -> Trial:
        self._move_to(origin + direction * step)
        loss, grad = self._evaluate(closure)
        return Trial(step, float(loss), float(grad @ direction), grad)

    def _remember(self, grad: Tensor) -> None:
        """Add the last move, and the change that it made in the gradient, to the history."""
        state = self.state
        if "d" not in state:
            state.update(old_yk=[], old_sk=[], ro=[], H_diag=1.0)
            return
        change, move = grad - state["prev_flat_grad"], state["d"] * float(state["alpha"])
        curvature = change @ move
        if curvature > _LEAST_CURVATURE:
            state["H_diag"] = curvature / (change @ change)
            for key, value in {"old_yk": change, "old_sk": move, "ro": 1 / curvature}.items():
                state[key] = list(collections.deque([*state[key], value], self.history_size))

    def _direction(self, grad: Tensor) -> Tensor:
        """Minus the estimated inverse Hessian times `grad`, by the two-loop recursion."""
        history = list(zip(*(self.state[key] for key in ("old_yk", "old_sk", "ro"))))
        direction, shares = -grad, []
        for change, move, inverse in reversed(history):
            shares.append((move @ direction) * inverse)
            direction = direction - change * shares[-1]
        direction = direction * self.state["H_diag"]
        for change, move, inverse in history:
            direction = direction + move * (shares.pop() - (change @ direction) * inverse)
        return direction

    def _iterate(self, closure: Callable[[], Tensor], loss: float, grad: Tensor) -> None:
        state, budget = self.state, self.state["func_evals"] - 1 + self.max_eval
        for remaining in reversed(range(self.max_iter)):
            if _largest(grad) <= self.tolerance_grad:
                return
            step = self.get_lr() * (1 if "d" in state else min(1, 1 / float(abs(grad).sum())))
            self._remember(grad)
            direction, origin = self._direction(grad), _joined(self._trained())
            start = Trial(0, loss, float(grad @ direction), grad)
            state.update(d=direction, alpha=step, prev_flat_grad=grad, prev_loss=loss)
            state["n_iter"] = state.get("n_iter", 0) + 1
            if not start.slope <= -self.tolerance_change:
                return
            attempt = functools.partial(self._attempt, closure, origin, direction)
            if self.line_search_fn:
                resolution = self.tolerance_change / _largest(direction)
                step, loss, _, grad = strong_wolfe(attempt, start, step, resolution)
                state["alpha"] = step
                self._move_to(origin + direction * step)
            elif remaining:
                _, loss, _, grad = attempt(step)
            else:  # The next call evaluates it.
                self._move_to(origin + direction * step)
            progress = min(abs(loss - start.loss), _largest(direction) * step)
            if progress < self.tolerance_change or state["func_evals"] >= budget:
                return

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        """`closure` clears the gradients, computes the loss and its gradients, and returns it.

        The result is the loss before any change.
        """
        self._refuse_options()
        with recording(False):
            loss, grad = self._evaluate(closure)
            self._iterate(closure, float(loss), grad)
        return loss

    def _update(self, group: Any, pairs: Pairs) -> None:
        raise NotImplementedError("LBFGS needs to evaluate the loss again: use step(closure).")

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(self.state)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        def restored(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(restored, value))
            return to_tensor(value) if hasattr(value, "shape") else value

        if "state" not in state_dict:
            raise ValueError("set_state_dict: this is not the state of an LBFGS optimizer.")
        self.state = {key: restored(value) for key, value in state_dict["state"].items()}

    load_state_dict = set_state_dict
