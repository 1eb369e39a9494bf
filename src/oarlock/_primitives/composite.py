"""Primitives that are defined by other primitives, and stay whole so that one kernel runs them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

from .._core import dtypes
from .._core.errors import DTypeError
from .._core.primitive import PRIMITIVES, Primitive, Rule
from .._core.shapes import Spec, broadcast_shapes, require
from .._core.tensor import Tensor
from .differentiation import pullback
from .elementwise import Elementwise, astype, like
from .movement import broadcast


def _widening(function: Rule, result_dtypes: Callable[..., Sequence[dtypes.DType]]) -> Rule:
    """`function`, computing 16-bit operands in float32 and rounding once."""

    def decomposition(*operands: Tensor, **params: Any) -> Any:
        results = function(*(astype(x, dtypes.widened(x.dtype)) for x in operands), **params)
        wanted = result_dtypes(*(x._spec for x in operands), **params)
        if isinstance(results, Tensor):
            return astype(results, wanted[0])
        return [astype(result, dtype) for result, dtype in zip(results, wanted)]

    return decomposition


class Formula(Elementwise):
    """An elementwise primitive that is a Python function of other elementwise primitives.

    A back end traces the function into one loop. Its derivatives are formulas again, so each is
    one loop as well. The result has the dtype of the first operand; with `overwrites`, there is
    one result for each operand named. Settings are compiled in, so numbers that vary are operands.
    """

    def __init__(
        self,
        name: str,
        function: Rule,
        signature: str = "*operands -> out",
        *,
        vjp: Sequence[Rule | None] | None = None,
        overwrites: tuple[int, ...] = (),
        like_operand: int = 0,
    ) -> None:
        self._function = function
        self._templates = overwrites or (like_operand,)
        super().__init__(
            name,
            signature,
            infer=self._infer,
            decomposition=_widening(
                function, lambda *specs, **_: [specs[i].dtype for i in self._templates]
            ),
            vjp=None if overwrites else vjp or self._differentiate,
            overwrites=overwrites,
        )

    def _infer(self, *specs: Spec, **params: Any) -> Any:
        kinds = {dtypes.widened(spec.dtype) for spec in specs} - {dtypes.bool_}
        if len(kinds) != 1 or kinds.pop()._kind != "float":
            raise DTypeError("the operands must have one floating dtype")
        shape = broadcast_shapes(*(spec.shape for spec in specs))
        for position in self.overwrites:
            require(specs[position].shape == shape, "the updated tensors must have one shape")
        results = [Spec(shape, specs[position].dtype) for position in self._templates]
        return results if len(results) > 1 else results[0]

    def _differentiate(
        self, g: Tensor, operands: Sequence[Tensor], needs: Sequence[bool], settings: dict[str, Any]
    ) -> list[Tensor | None]:
        return [
            self._derivative(position)(g, *operands, **settings) if need else None
            for position, need in enumerate(needs)
        ]

    def _derivative(self, position: int) -> Primitive:
        def derivative(g: Tensor, *operands: Tensor, **params: Any) -> Tensor:
            # At full size, so that summing over a broadcast is left to the backward pass.
            shape = broadcast_shapes(g._shape, *(x._shape for x in operands))
            inputs = [x if x._shape == shape else broadcast(x, shape=shape) for x in operands]
            needs = [i == position for i in range(len(operands))]
            function = functools.partial(self._function, **params)
            grad = pullback(function, inputs, [g], needs)[position]
            return zeros_like(inputs[position]) if grad is None else grad

        name = f"{self.name}.d{position}"
        if name not in PRIMITIVES:
            with contextlib.suppress(ValueError):  # Another thread has just made it.
                Formula(name, derivative, like_operand=position + 1)
        return PRIMITIVES[name]


def zeros_like(x: Tensor) -> Tensor:
    """Read-only zeros that take no memory."""
    return broadcast(like(x, 0), shape=x._shape) if x.ndim else like(x, 0)


def _dtypes_by(infer: Rule) -> Callable[..., list[dtypes.DType]]:
    def result_dtypes(*specs: Spec, **params: Any) -> list[dtypes.DType]:
        results = infer(*specs, **params)
        return [spec.dtype for spec in (results if isinstance(results, list) else [results])]

    return result_dtypes


def decomposed(name: str, signature: str, *, infer: Rule, function: Rule, **rest: Any) -> Primitive:
    """A primitive whose reference and derivatives both come from `function`.

    Its `signature` must be `*operands -> ...`.
    """
    decomposition = _widening(function, _dtypes_by(infer))

    def vjp(g: Any, operands: list[Tensor], needs: Sequence[bool], settings: dict[str, Any]) -> Any:
        grads = g if isinstance(g, list) else [g]
        return pullback(functools.partial(decomposition, **settings), operands, grads, needs)

    return Primitive(
        name, signature, infer=infer, decomposition=decomposition, **{"vjp": vjp, **rest}
    )


def fused(
    name: str,
    *,
    infer: Rule,
    function: Rule,
    reference: Rule | None = None,
    screen: Rule | None = None,
    differentiable: int,
    keeps: Literal["all", "none", "extra"],
    trainable: Callable[[int], Sequence[int]],
) -> tuple[Primitive, Primitive]:
    """A primitive and the primitive for its gradients, both defined by `function`.

    The first `differentiable` results carry gradients. The second primitive takes those gradients,
    the operands and the residuals (`keeps`: all the results, none, or all but the first), with the
    setting `arity` (how many operands there are). It returns the gradients of the operands that
    `trainable(arity)` lists. The residuals only spare a kernel work: mathematically, the gradients
    depend on the operands alone.
    """
    residuals = {"all": slice(None), "none": slice(0), "extra": slice(1, None)}[keeps]

    def split(values: Sequence[Any], arity: int) -> tuple[Sequence[Any], ...]:
        middle = differentiable + arity
        return values[:differentiable], values[differentiable:middle], values[middle:]

    def infer_gradients(*specs: Spec, arity: int, **params: Any) -> list[Spec]:
        grads, operands, kept = split(specs, arity)
        results = infer(*operands, **params)
        results = results if isinstance(results, list) else [results]
        matches = [*grads] == results[:differentiable] and [*kept] == results[residuals]
        require(matches, "the gradients and residuals must match the results")
        return [operands[position] for position in trainable(arity)]

    def gradients(*values: Tensor, arity: int, **params: Any) -> list[Tensor]:
        grads, operands, _ = split(values, arity)
        needs = [position in trainable(arity) for position in range(arity)]
        found = pullback(functools.partial(function, **params), operands, grads, needs)
        wanted = [(found[position], operands[position]) for position in trainable(arity)]
        return [zeros_like(x) if grad is None else grad for grad, x in wanted]

    def vjp(
        g: Any,
        operands: list[Tensor],
        results: list[Tensor],
        needs: Sequence[bool],
        settings: dict[str, Any],
    ) -> list[Tensor | None]:
        grads = g[:differentiable]
        positions = trainable(len(operands))
        if any(
            need and i not in positions and operands[i].dtype._kind == "float"
            for i, need in enumerate(needs)
        ):
            assert forward.decomposition is not None
            whole = functools.partial(forward.decomposition, **settings)
            return pullback(whole, operands, grads, needs)
        grads = [zeros_like(out) if grad is None else grad for grad, out in zip(grads, results)]
        found = backward(*grads, *operands, *results[residuals], arity=len(operands), **settings)
        by_position = dict(zip(positions, found))
        return [by_position.get(position) for position in range(len(operands))]

    # A result that no kernel reads is not kept, and may change in place. Its gradient stands in.
    rules: dict[str, Rule] = {
        "*results": vjp,
        "out": lambda g, operands, needs, settings: vjp([g], operands, [g], needs, settings),
        "out *kept": lambda g, operands, kept, needs, settings: vjp(
            g, operands, [g[0], *kept], needs, settings
        ),
    }
    signature = {"all": "*results", "none": "out", "extra": "out *kept"}[keeps]
    forward = decomposed(
        name,
        f"*operands -> {signature}",
        infer=infer,
        function=function,
        reference=reference,
        screen=screen,
        vjp=rules[signature],
        differentiable=differentiable,
    )
    backward = decomposed(
        f"{name}_grad", "*operands -> *results", infer=infer_gradients, function=gradients
    )
    return forward, backward
