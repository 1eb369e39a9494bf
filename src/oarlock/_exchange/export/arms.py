"""Translating code in a scope of its own, and what a variable is where such scopes meet."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._core.dims import same_shape
from ..._core.dtypes import bool_, float64, int64, promote_scalar
from ..._core.pending import Pending
from ..._core.shapes import Spec
from ..._core.tensor import Tensor
from ..._tracing.script import UNBOUND
from ..._tracing.symbols import NUMBERS
from .builder import Scope, Value, declared
from .errors import NoCounterpart, is_refusal_of_sizes
from .lists import Items, TensorArray
from .numbers import dtype_of
from .shapes import common_spec
from .translator import Contents, Translator


@dataclass
class Arm:
    """How some code ended. What it did to earlier tensors and lists has been taken back."""

    scope: Scope
    result: Any = None
    error: Exception | None = None
    written: dict[Pending, Contents] = field(default_factory=dict)
    grown: dict[TensorArray, Items] = field(default_factory=dict)


@contextlib.contextmanager
def tentatively(t: Translator, scope: Scope) -> Iterator[Arm]:
    arm, mark, lists = Arm(scope), t.mark(), {array: array.latest for array in t.lists}
    try:
        with t.b.inside(scope):
            yield arm
    finally:
        arm.written = t.undo(mark)
        arm.grown = {array: array.latest for array, was in lists.items() if array.latest is not was}
        for array, latest in lists.items():
            array.latest = latest


def arm_of(t: Translator, condition: Any, run: Callable[[], Any]) -> Arm:
    with tentatively(t, t.b.inner(condition)) as arm:
        try:
            arm.result = run()
        except Exception as error:
            if not is_refusal_of_sizes(error):
                raise
            arm.error = error
    return arm


def redo(t: Translator, arm: Arm) -> None:
    for whole, contents in arm.written.items():
        t.assign(whole, contents)
    for array, latest in arm.grown.items():
        array.latest = latest


@contextlib.contextmanager
def at_end_of(t: Translator, arm: Arm) -> Iterator[None]:
    with tentatively(t, arm.scope):
        redo(t, arm)
        yield


class Place(NamedTuple):
    """A result of a region, or an argument of its body. A size of -1 differs between the paths."""

    spec: Spec
    is_tensor: bool

    @classmethod
    def holding(cls, t: Translator, items: Sequence[Any]) -> Place:
        """A number, or a tensor of one element, takes as many axes as the other tensors have."""
        specs = [x._spec for x in items if isinstance(x, Tensor)]
        numbers = [x for x in items if not isinstance(x, Tensor) and x is not UNBOUND]
        if not all(isinstance(x, NUMBERS) for x in numbers):
            raise NoCounterpart("what a variable holds depends on the input")
        if not specs:
            dtypes = set(map(dtype_of, numbers))
            return cls(Spec((), next(d for d in (float64, int64, bool_) if d in dtypes)), False)
        ones = (1,) * max(len(spec.shape) for spec in specs)
        specs += [Spec((), promote_scalar(specs[0].dtype, number)) for number in numbers]
        specs = [
            Spec(ones, each.dtype) if same_shape(each.shape, ones[: len(each.shape)]) else each
            for each in specs
        ]
        return cls(common_spec(specs, t.b.can_compute), True)

    def given(self, t: Translator, item: Any) -> Value:
        """`item` as a value for this place."""
        b, (shape, dtype) = t.b, self.spec
        if item is UNBOUND:
            sizes = [size if type(size) is int and size >= 0 else 1 for size in shape]
            value = b.constant(np.zeros(sizes, dtype._numpy))
        else:
            value = t.value(item) if isinstance(item, Tensor) else b.scalar(item, dtype)
        if value.ndim < len(shape):
            value = b.reshape(value, [1] * len(shape))
        own = Value(b.new_id(declared(self.spec)), value.spec)
        b.append("assign", [value], [own.id], {})
        return own

    def held(self, t: Translator, value: Value, sources: Sequence[Any] = ()) -> Any:
        """What Python gets for `value`, which in eager mode would be one of `sources` itself."""
        x = t.tensor_of(value, t.memory_of(sources))
        return x if self.is_tensor else t.read(x._data).item()
