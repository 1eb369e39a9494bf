"""How an operator is stated, and how it reads operands that hold sizes and settings."""

from __future__ import annotations

import enum
import functools
import inspect
import keyword
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from .._core.dtypes import DType, as_dtype
from .._core.tensor import Tensor
from .._ops.arguments import Function
from .._ops.operators import composite

Ints: TypeAlias = "Tensor | list[Tensor]"

# Attributes that say where and how Paddle would compute a result, but not which.
_HINTS = {
    "fix_seed", "infer_flags", "mkldnn_data_type", "name_scope", "onednn_data_type", "op_callstack",
    "op_namescope", "op_role", "op_role_var", "origin_id", "persistable", "place", "seed",
    "stop_gradient", "struct_name", "use_cudnn", "use_mkldnn", "use_onednn", "with_quant_attr",
}  # fmt: skip


class Effect(enum.Flag):
    """Why the results of two calls with equal operands may differ, or a call may not be dropped."""

    NONE = 0
    DRAWS = enum.auto()  # Random numbers.
    LISTS = enum.auto()  # It makes or reads a list of tensors that can change.
    ACTS = enum.auto()  # It changes such a list, or raises an error.


@dataclass(frozen=True)
class Definition:
    """One of Paddle's operators. Its body's signature is its schema: inputs, then attributes."""

    name: str
    body: Callable[..., Any]
    old: Sequence[str]  # Its names in Paddle 2, unless it had only this one. `auto_cast` uses them.
    serves: Sequence[str]  # Functions of the API that are this operator under another name.
    effect: Effect
    order: Sequence[str] = ()  # Of its arguments in `_C_ops`, if not the body's. It may have hints.
    results: int | None = None  # How many it has in `_C_ops`, if not as many as the body.
    writes: bool = True  # Whether, under a name that ends in `_`, it stores its result.

    @functools.cached_property
    def entry(self) -> Callable[..., Any]:
        return composite(self.body, self.name)

    @functools.cached_property
    def schema(self) -> inspect.Signature:
        return inspect.signature(self.body)

    @functools.cached_property
    def positions(self) -> Sequence[str]:
        """The names of its arguments in `_C_ops`."""
        return self.order or [*self.schema.parameters]


OPERATORS: dict[str, Definition] = {}


def define(
    name: str,
    body: Callable[..., Any],
    *,
    old: str = "",
    serves: str = "",
    effect: Effect = Effect.NONE,
) -> None:
    assert name not in OPERATORS, f"{name} is stated twice"
    OPERATORS[name] = Definition(name, body, old.split(), serves.split(), effect)


def define_all(effect: Effect = Effect.NONE, /, **bodies: Callable[..., Any]) -> None:
    for name, body in bodies.items():
        define(name, body, effect=effect)


def were_named(**old: str) -> None:
    """Give operators that `define_all` has stated their names in Paddle 2."""
    for name, names in old.items():
        assert not OPERATORS[name].old, f"the old names of {name} are stated twice"
        OPERATORS[name] = replace(OPERATORS[name], old=names.split())


def take(**orders: str) -> None:
    """State the order of arguments in `_C_ops`. A `*` stands for all of the body's."""
    for name, order in orders.items():
        own = " ".join(OPERATORS[name].schema.parameters)
        OPERATORS[name] = replace(OPERATORS[name], order=order.replace("*", own).split())


def give(**counts: int) -> None:
    """State the number of results in `_C_ops`. Those that the body lacks are None."""
    for name, count in counts.items():
        OPERATORS[name] = replace(OPERATORS[name], results=count)


def store_nothing(*names: str) -> None:
    """State that these operators do not store a result in an operand, despite their names."""
    for name in names:
        OPERATORS[name] = replace(OPERATORS[name], writes=False)


def implements(*names: str, **traits: Any) -> Callable[[Function], Function]:
    def register(body: Function) -> Function:
        for name in names:
            define(name, body, **traits)
        return body

    return register


def operator_for(name: str) -> Definition | None:
    """An operator that works in place is run as the one that does not."""
    return OPERATORS.get(name) or OPERATORS.get(name.removesuffix("_"))


def effect_of(name: str) -> Effect:
    return found.effect if (found := operator_for(name)) else Effect.NONE


@functools.cache
def names_of(function: str) -> frozenset[str]:
    """Every name that selects a function of the API in a list of operators, its own included."""
    found = [each for each in OPERATORS.values() if function in (each.name, *each.serves)]
    return frozenset([function, *(name for each in found for name in (each.name, *each.old))])


def keywords_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name + "_" * keyword.iskeyword(name): value
        for name, value in attributes.items()
        if name not in _HINTS
    }


def ints(operand: Ints | None) -> list[int]:
    parts = [] if operand is None else operand if isinstance(operand, list) else [operand]
    return [math.trunc(number) for part in parts for number in part._array().ravel().tolist()]


def number(operand: Tensor) -> Any:
    return operand._array().item()


def dtype_or(name: str, default: DType | None) -> DType | None:
    return default if name.startswith("Undefined") else as_dtype(name)
