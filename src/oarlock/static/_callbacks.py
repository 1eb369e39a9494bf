"""Python functions as steps of a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compiler.trees import leaves_of
from .._core.repeating import unrepeatable
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from ..autograd import PyLayer
from ._building import require_static
from ._program import Step, Variable, default_main_program


def _tensors(value: Any) -> list[Any]:
    return [] if value is None else list(leaves_of(value))


def _called(function: Callable[..., Any], given: Sequence[Tensor], like: Sequence[Tensor]) -> Any:
    """The results of `function` on arrays, in the dtypes of `like`. None stays None."""
    found = function(*(x.numpy() for x in given))
    results = list(found) if isinstance(found, (list, tuple)) else [found]
    if like and len(results) != len(like):
        raise ValueError(f"py_func: {function!r} must give {len(like)} values, not {len(results)}.")
    return [y if y is None else to_tensor(np.array(y), x.dtype) for y, x in zip(results, like)]


def py_func(
    func: Callable[..., Any],
    x: Any,
    out: Any,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Any = None,
) -> Any:
    """Each run fills the variables `out` with `func` of the arrays of `x`. It is never compiled.

    `backward_func` gets `x` and `out`, less those to skip, and the gradients of `out`. It returns
    those of `x`.
    """
    require_static("static.py_func")
    inputs, outputs = _tensors(x), _tensors(out)
    if any(type(y) is not Variable for y in outputs):
        raise TypeError("py_func: out must hold variables, such as a block's create_var makes.")
    skipped = {*map(id, _tensors(skip_vars_in_backward_input))}

    def forward(given: Sequence[Tensor]) -> list[Tensor]:
        results = _called(func, given, outputs)
        if any(y is None for y in results):
            raise ValueError(f"py_func: {func!r} gave None for an output.")
        return list(results)

    class Call(PyLayer):
        @staticmethod
        def forward(ctx: Any, *given: Tensor) -> Any:
            results = forward(given)
            pairs = zip([*inputs, *outputs], [*given, *results])
            ctx.save_for_backward(*(value for each, value in pairs if id(each) not in skipped))
            return results

        @staticmethod
        def backward(ctx: Any, *grads: Tensor) -> Any:
            return _called(backward_func, [*ctx.saved_tensor(), *grads], inputs)  # type: ignore[arg-type]

    def run(*given: Tensor) -> Any:
        unrepeatable("it calls a py_func")
        return Call.apply(*given) if backward_func else forward(given)

    for y in outputs:
        y._tracks = backward_func is not None and any(not each.stop_gradient for each in inputs)
    default_main_program().append(Step("py_func", run, (inputs, {}), outputs))
    return out
