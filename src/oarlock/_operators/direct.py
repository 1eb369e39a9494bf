"""Calling an operator as `paddle._C_ops` does: by position, with numbers for some operands."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._autograd.writes import apply_in_place
from .._core.dims import is_open
from .._core.dtypes import as_dtype, bool_, complex128, float64, int64
from .._core.tensor import Tensor, from_numbers
from .._ops.arguments import tensor_argument
from .._ops.operators import composite
from .._ops.reshaping import rebinding
from .._ops.results import deliver
from .table import Definition, operator_for

_RESHAPE = (
    "flatten",
    "reshape",
    "squeeze",
    "transpose",
    "unsqueeze",
)  # They give views.
_DTYPES = {"b": bool_, "c": complex128, "f": float64}


def as_operand(value: Any) -> Any:
    """Numbers as a tensor, or as a list of tensors if there are tensors among them."""
    if value is None or isinstance(value, Tensor):
        return value
    items = list(value) if isinstance(value, (list, tuple, range)) else [value]
    if not items or any(isinstance(each, Tensor) for each in items):
        return list(map(as_operand, items))
    kind = "i" if is_open(items) else np.asarray(items).dtype.kind
    if kind not in "biufc":
        raise TypeError(f"expected a tensor or numbers, but got {value!r}")
    return from_numbers(value, _DTYPES.get(kind, int64))


def apart_from(operands: list[Any], result: Any) -> Any:
    """A body may return an operand, which the caller must be able to change by itself."""
    given = (x for each in operands for x in (each if type(each) is list else [each]))
    is_given = isinstance(result, Tensor) and any(x is result for x in given)
    return result.clone() if is_given else result


def _attribute(parameter: inspect.Parameter, value: Any) -> Any:
    if parameter.name in ("dtype", "out_dtype"):
        return "Undefined" if value is None else as_dtype(value)._label
    if str(parameter.annotation).startswith("list") and not isinstance(value, (list, tuple)):
        return [] if value is None else [value]
    return list(value) if isinstance(value, tuple) else value


def _bound(operator: Definition, args: tuple[Any, ...]) -> tuple[list[Any], dict[str, Any]]:
    """The body's operands and keywords."""
    parameters, order = operator.schema.parameters, operator.positions
    given = dict(zip(order, args))
    missing = (x for x in order[len(args) :] if x in parameters)
    if len(args) > len(order) or any(parameters[x].default is parameters[x].empty for x in missing):
        raise TypeError(f"{operator.name}({', '.join(order)}) got {len(args)} arguments.")
    if "seed" not in parameters and given.get("seed") and given.get("fix_seed", True):
        raise NotImplementedError(f"{operator.name}: the seed must be 0. Use paddle.seed.")
    operands, keywords = [], {}
    for name, parameter in parameters.items():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            try:
                operands.append(as_operand(given.get(name)))
            except TypeError as error:
                raise TypeError(f"{operator.name}: for {name}, {error}.") from None
        elif name in given:
            keywords[name] = _attribute(parameter, given[name])
    return operands, keywords


def _call(operator: Definition, *args: Any) -> Any:
    operands, keywords = _bound(operator, args)
    found = operator.entry(*operands, **keywords)
    first, *rest = (found or (None,)) if type(found) is tuple else (found,)
    results = [apart_from(operands, first), *rest]
    if operator.results is not None:
        results = [*results, *[None] * operator.results][: operator.results]
    return tuple(results) if len(results) > 1 else results[0]


def call_in_place(name: str, call: Callable[..., Any], is_view: bool, args: Sequence[Any]) -> Any:
    """`call(*args)`, with its first result written into its first operand."""
    target, others = tensor_argument(name, args[0] if args else None), list[Any]()

    def first_result(*operands: Any) -> Tensor:
        found = call(*operands)
        first, *others[:] = found if type(found) is tuple else [found]
        return first

    first_result.__name__ = name
    if is_view:
        rebinding(first_result)(*args)
    else:
        apply_in_place(first_result, *args)
    return (target, *others) if others else target


def _write(operator: Definition, *args: Any) -> Any:
    """The operand that is written is the one named `_`, or else the first."""
    call = functools.partial(_call, operator)
    position = operator.positions.index("_") if "_" in operator.positions else 0
    if len(args) <= position:
        return call(*args)  # It raises.
    if "_" in operator.positions:
        return deliver(call(*args), tensor_argument(operator.name, args[position]))
    return call_in_place(operator.name, call, operator.name in _RESHAPE, args)


@functools.cache
def function_for(name: str) -> Callable[..., Any] | None:
    """The function of `_C_ops` that has this name."""
    operator = None if name.startswith("_") else operator_for(name)
    if operator is None:
        return None
    call = _write if name.endswith("_") and operator.writes else _call

    def function(*args: Any) -> Any:
        return call(operator, *args)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{name}({', '.join(operator.positions)})"
    return composite(function)
