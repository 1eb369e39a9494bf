"""What `auto_cast` does to each operator's operands."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .._core.dtypes import DType, bfloat16, float16, float32
from .._core.hooks import Operator
from .._core.state import state
from .._core.tensor import Tensor
from .._operators import names_of
from .._primitives.elementwise import astype
from . import amp_lists
from ._weights import cast_weight

_CASTABLE = (float32, bfloat16, float16)
# They take weights and statistics of any floating dtype, which a cast would cut off from updates.
_NORMS = ("batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm")


@dataclass(frozen=True)
class Policy:
    """The settings of one `auto_cast` block. Compiled code is cached under it."""

    dtype: DType
    level: str
    white: frozenset[str]  # The custom lists.
    black: frozenset[str]
    promotes: bool

    def call(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Run `operator`, on operands that are cast as its name says."""
        function, name = operator.function, operator.casts_as
        if not operator.is_whole:
            return function(*args, **kwargs)
        state.autocast = None
        try:
            if name is None or kwargs.get("out") is not None:
                return function(*args, **kwargs)
            if name == "embedding":  # The same as casting the table, which may be huge.
                return self.cast(name, [function(*args, **kwargs)])[0]
            values = [*args, *kwargs.values()]
            chosen = _input_among(args, kwargs) if name in _NORMS else slice(None)
            values[chosen] = self.cast(name, values[chosen])
            return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :])))
        finally:
            state.autocast = self

    def cast(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        """`values`, with the tensors among them and in their lists as the operator gets them."""
        found = {x.dtype for x in _tensors(values)}.intersection(_CASTABLE)
        fixed = _fixed_dtype(self, name)
        if fixed is None and len(found) < 2:
            return values
        dtype = fixed or float32
        if found <= {dtype}:
            return values
        convert = cast_weight if dtype._narrow else astype

        def converted(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(converted, value))
            castable = isinstance(value, Tensor) and value.dtype in _CASTABLE
            return convert(value, dtype) if castable and value.dtype is not dtype else value

        return list(map(converted, values))


def _input_among(args: Sequence[Any], kwargs: dict[str, Any]) -> slice:
    """Where a norm's input stands, with the keywords after the other arguments."""
    named = (position for position, key in enumerate(kwargs) if key in ("x", "input"))
    position = 0 if args else next(named, 0)
    return slice(position, position + 1)


def _tensors(values: Iterable[Any]) -> Iterable[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif type(value) in (list, tuple):
            yield from _tensors(value)


@functools.lru_cache(maxsize=4096)
def _fixed_dtype(policy: Policy, function: str) -> DType | None:
    """The dtype that an operator always runs in, or None if its widest operand decides."""
    names, label, level = names_of(function), policy.dtype._label, policy.level
    if names & policy.black:
        return float32
    if names & (policy.white | amp_lists.white_list()[label][level]):
        return policy.dtype
    if level == "OD" or names & amp_lists.black_list()[label][level]:
        return float32
    # Paddle composes most losses from black operators, or from ones with no kernel for bfloat16.
    is_loss = function.endswith(("_loss", "_div", "_cost")) or "cross_entropy" in function
    if is_loss and (level == "O1" or policy.dtype is bfloat16):
        return float32
    return None if level == "O1" or policy.promotes else policy.dtype
