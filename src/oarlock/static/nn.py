"""Layers and control flow as functions.

Eagerly the latter run the chosen code. In a trace or a static program they are regions.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._core.state import state
from .._core.tensor import Tensor
from .._tracing import control, runtime
from .._tracing.slots import Variable
from ..utils._unsupported import refusals
from . import _layers, _regions
from ._building import BUILDING, require_static
from ._callbacks import py_func
from ._layers import *  # noqa: F403

__all__ = ["case", "cond", "py_func", "static_pylayer", "switch_case", "while_loop"]
__all__ += _layers.__all__

_SEQUENCES = """sequence_conv sequence_expand sequence_first_step sequence_last_step sequence_pool
    sequence_softmax"""
globals().update(
    refusals("the LoD form of sequences", _SEQUENCES, "Pad the sequences, and use a mask."),
    **refusals(
        "training with parameter servers",
        "continuous_value_model sparse_embedding",
        "Use paddle.nn.Embedding with sparse=True.",
    ),
    **refusals("the form of programs that Paddle 2 had", "nce row_conv", "Use paddle.nn."),
)

Branch = Callable[[], Any]


def _callable(name: str, what: str, function: Any) -> Any:
    if not callable(function):
        raise TypeError(f"{name}: {what} must be callable, but got {type(function).__name__}.")
    return runtime.callee(function)


def _choose(pred: Any, yes: Branch, no: Branch) -> Any:
    if state.hook is BUILDING and isinstance(pred, Tensor):
        return _regions.cond(pred, yes, no)
    return control.choose(control.truth(pred), yes, no)


def cond(
    pred: Tensor | bool,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """`true_fn()` if `pred`, which has one element, is true, and otherwise `false_fn()`."""
    yes, no = (
        (lambda: None) if branch is None else _callable("cond", what, branch)
        for what, branch in (("true_fn", true_fn), ("false_fn", false_fn))
    )
    return _choose(pred, yes, no)


def case(
    pred_fn_pairs: Sequence[tuple[Tensor, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """The result of the first branch whose condition holds, or else of `default` or the last."""
    if not isinstance(pred_fn_pairs, (list, tuple)) or not (pred_fn_pairs or default):
        raise TypeError("case: pred_fn_pairs must be a list of (condition, function) pairs.")
    if default is None:
        return case(pred_fn_pairs[:-1], pred_fn_pairs[-1][1])
    if not pred_fn_pairs:
        return _callable("case", "default", default)()
    (pred, branch), *rest = pred_fn_pairs
    yes = _callable("case", "each branch", branch)
    return _choose(pred, yes, lambda: case(rest, default))


def switch_case(
    branch_index: Any,
    branch_fns: Mapping[int, Branch] | Sequence[Any],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """The result of the branch with this index, or else of `default` or the highest index."""
    if isinstance(branch_fns, Mapping):
        pairs = list(branch_fns.items())
    else:
        pairs = [(i, each) if callable(each) else each for i, each in enumerate(branch_fns)]
    if len(dict(pairs)) != len(pairs):
        raise ValueError("switch_case: two branches have the same index.")
    ordered = sorted(dict(pairs).items())
    return case([(branch_index == index, branch) for index, branch in ordered], default)


def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """`loop_vars = body(*loop_vars)` for as long as `cond(*loop_vars)`."""
    test, step = _callable("while_loop", "cond", cond), _callable("while_loop", "body", body)
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        raise ValueError("while_loop: loop_vars must be a list or a tuple that is not empty.")
    if state.hook is BUILDING:
        return _regions.while_loop(test, step, loop_vars)
    slots = [Variable(types.CellType(x), f"loop_vars[{i}]") for i, x in enumerate(loop_vars)]

    def values() -> list[Any]:
        return [slot.get() for slot in slots]

    def advance() -> None:
        results = step(*values())
        results = results if isinstance(results, (list, tuple)) else [results]
        if len(results) != len(slots):
            raise ValueError(
                f"while_loop: body gave {len(results)} values for {len(slots)} variables."
            )
        for slot, result in zip(slots, results):
            slot.set(result)

    control.repeat(lambda: control.truth(test(*values())), advance, slots)
    return values()


def static_pylayer(
    forward_fn: Callable[..., Any],
    inputs: Sequence[Tensor],
    backward_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """`forward_fn(*inputs)`, whose gradients `backward_fn` makes of those of its results."""
    require_static("static.nn.static_pylayer")
    forward = _callable("static_pylayer", "forward_fn", forward_fn)
    backward = backward_fn and _callable("static_pylayer", "backward_fn", backward_fn)
    if not isinstance(inputs, (list, tuple)):
        raise TypeError(f"static_pylayer: inputs must be a list, but got {type(inputs).__name__}.")
    return _regions.pylayer(forward, inputs, backward)
