"""Static mode, in which the calls of operators and layers are added to a program."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from .._compiler.trees import leaves_of, mapped
from .._core.dtypes import DTypeLike, as_dtype, default_float
from .._core.frames import PACKAGE, is_ours
from .._core.hooks import Hook, Operator
from .._core.shapes import Spec
from .._core.state import hooked, state
from .._core.tensor import Tensor
from .._ops.creation import full
from .._tracing.input_spec import InputSpec
from ..nn import Layer, Sequential
from ..optimizer import Optimizer
from ..utils import unique_name
from . import _training
from ._program import (
    Step,
    Variable,
    default_main_program,
    default_startup_program,
    new_variable,
    variables_in,
)
from ._scope import global_scope
from ._typing import Typed, types_of

_COMPUTING = tuple(
    f"{PACKAGE}.{name}"
    for name in (
        "_exchange.paddle2.",
        "_operators.",
        "_ops.",
        "_primitives.",
        "fft",
        "nn.functional",
        "signal",
    )
)
# They concern Python, or give a parameter its values now.
_AT_ONCE = {
    "__array__", "__bool__", "__deepcopy__", "__float__", "__format__", "__index__", "__int__",
    "__len__", "__repr__", "__str__", "get_rng_state", "item", "numpy", "seed", "set_rng_state",
    "set_value", "tolist",
}  # fmt: skip
_NEEDS_VALUES = _AT_ONCE - {"__len__", "set_value"}


def _written(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    is_in_place = name.endswith("_") and not name.endswith("__")
    is_in_place |= name in ("__setitem__", "increment", "set_value")
    given = [
        *args[:is_in_place],
        *(args[1:] if name == "assign" else ()),
        *map(kwargs.get, ("out", "output")),
    ]
    return [x for x in leaves_of(given) if isinstance(x, Tensor)]


def add_call(
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    *,
    uses: Sequence[Tensor] = (),
    typed: Any = None,
    **traits: Any,
) -> Any:
    """Add a step to the default program, and return what stands for its results."""
    args, kwargs = mapped(_kept, (tuple(args), kwargs or {}))
    typed = types_of(function, args, kwargs) if typed is None else typed
    tensors = [x for x in (*leaves_of((args, kwargs)), *uses) if isinstance(x, Tensor)]
    tracks = state.recording and name != "detach" and any(not x.stop_gradient for x in tensors)

    def variable(leaf: Any) -> Any:
        if type(leaf) is not Typed:
            return leaf
        is_inexact = leaf.spec.dtype._kind in ("float", "complex")
        return new_variable(leaf.spec, name.strip("_"), tracks and is_inexact)

    writes = traits.setdefault("writes", _written(name, args, kwargs))
    results = writes[0] if len(writes) == 1 and type(typed) is Typed else mapped(variable, typed)
    for x in variables_in(writes):
        x._tracks |= tracks
        x._typed = typed.spec if x is results else x._typed
    if writes or variables_in(results):
        made = None if any(results is x for x in writes) else results
        step = Step(name.strip("_"), function, (args, kwargs), made, uses=uses, **traits)
        default_main_program().append(step)
    return results


def _kept(leaf: Any) -> Any:
    """An array as it is now."""
    return leaf.copy() if type(leaf).__module__ == "numpy" else leaf


def _not_training(step: Step) -> Step:
    args, kwargs = step.arguments
    bound = inspect.signature(step.function).bind_partial(*args)
    if "training" in bound.arguments:
        bound.arguments["training"] = False
        return replace(step, arguments=(bound.args, kwargs))
    return replace(step, arguments=(args, kwargs | {"training": False}))


def _forward(
    layer: Layer,
    places: Sequence[tuple[Any, str]],
    values: Sequence[Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Meanwhile, `places` among its attributes hold `values`: modes, and variables' tensors."""
    before = [table[key] for table, key in places]
    try:
        for (table, key), value in zip(places, values):
            table[key] = value
        return layer(*args, **kwargs)
    finally:
        for (table, key), value in zip(places, before):
            table[key] = value


def _add_layer_call(layer: Layer, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    layers = layer.sublayers(include_self=True)
    tables = [table for each in layers for table in (vars(each), each._buffers)]
    places = [(vars(each), "training") for each in layers]
    places += [(t, key) for t in tables for key in t if key != "_buffers" and variables_in(t[key])]
    values = [table[key] for table, key in places]

    def for_test(step: Step) -> Step:
        testing = [False] * len(layers) + values[len(layers) :]
        return replace(step, arguments=((testing, *step.arguments[0][1:]), step.arguments[1]))

    name, function = (
        layer.full_name().rstrip("_0123456789"),
        functools.partial(_forward, layer, places),
    )
    uses = [x for x in (*layer.parameters(), *layer.buffers()) if type(x) is not Variable]
    return add_call(name, function, (values, *args), kwargs, uses=uses, for_test=for_test)


class _Building(Hook):
    builds_programs = True

    def call(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name, function = operator.name, operator.entry
        if name == "in_dynamic_mode":
            return False
        if args and isinstance(args[0], Optimizer) and name in _training.METHODS:
            return _training.METHODS[name](*args, **kwargs)
        tensors = [x for x in leaves_of((args, kwargs)) if isinstance(x, Tensor)]
        if variables := variables_in(tensors):
            if name in _NEEDS_VALUES:
                variables[0].force(variables[0]._data)
            if name == "__len__" and args[0]._shape[:1] == (-1,):
                raise TypeError(f"The length of {args[0].name} is open. Use paddle.shape.")
            if name == "__iter__":
                return (args[0][position] for position in range(len(args[0])))
            if name == "grad":
                return _training.grad(*args, **kwargs)
            if name in ("hessian", "jacobian"):  # They add their steps as their rows are read.
                return operator.function(*args, **kwargs)
            if name == "backward":
                raise RuntimeError(
                    "In static mode, use an optimizer's minimize or static.gradients."
                )
        is_answer = name == "__len__" or name.startswith("set ")
        if is_answer or not (variables or _belongs(operator, tensors, sys._getframe(2))):
            return super().call(operator, args, kwargs)
        has_mode = "training" in inspect.signature(function).parameters
        return add_call(name, function, args, kwargs, for_test=_not_training if has_mode else None)

    def call_layer(self, layer: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        forward = getattr(layer.forward, "dygraph_function", layer.forward)
        is_own = str(getattr(forward, "__module__", "")).partition(".")[0] == PACKAGE
        if is_own and type(layer).forward is not Sequential.forward:
            return _add_layer_call(layer, inputs, kwargs)
        return layer._forward_with_hooks(forward, inputs, kwargs)

    def initialise(self, x: Tensor, initialiser: Callable[[], object]) -> None:
        """`x` gets its values now, and again whenever the startup program runs."""
        with hooked(None):
            initialiser()
        writes, given = x._storage.writes, None

        def start() -> None:
            nonlocal writes, given
            if writes is not None and writes != x._storage.writes:  # It was set while building.
                given = x._array().copy()
            writes = None  # type: ignore[assignment]
            global_scope().claim(x, is_starting=True)
            initialiser() if given is None else x.set_value(given)

        default_startup_program().starts.append(start)
        default_main_program().lasting[id(x)] = x


def _belongs(operator: Operator, tensors: Sequence[Tensor], caller: Any) -> bool:
    """Whether a call without variables is part of the program: it makes a tensor, or uses state.

    Oarlock's own such calls prepare layers and batches, and run at once.
    """
    name = operator.name
    if name in _AT_ONCE or (name.startswith("get ") and name not in ("get T", "get mT")):
        return False
    if is_ours(caller) or not operator.function.__module__.startswith(_COMPUTING):
        return False
    return not tensors or any(x.persistable for x in tensors)


BUILDING = _Building()


def enable_static() -> None:
    """From now on, this thread's calls build `static.default_main_program()`."""
    state.hook = BUILDING


def require_static(name: str) -> None:
    if state.hook is not BUILDING:
        raise RuntimeError(f"{name} is for static mode. Call paddle.enable_static() first.")


def data(
    name: str, shape: Sequence[int | None], dtype: DTypeLike | None = None, lod_level: int = 0
) -> Variable:
    """An input of the default program. A size of None or -1 may differ from run to run."""
    require_static("static.data")
    if lod_level:
        raise NotImplementedError("static.data: Oarlock has no LoD tensors. Pad the sequences.")
    if not isinstance(name, str):
        raise TypeError(f"static.data: name must be a string, but got {name!r}.")
    return new_input(name, Spec(InputSpec(shape).shape, as_dtype(dtype or default_float())))


def new_input(name: str, spec: Spec) -> Variable:
    program, x = default_main_program(), Variable(spec, name)
    x.is_data, program.feeds[name] = True, x
    return x


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """A tensor that the startup program fills with `value`, and that keeps what runs write."""
    with hooked(None):
        x = full(shape, value, dtype)
        x.name, x.persistable = name or unique_name.generate("_generated_var"), True
    BUILDING.initialise(x, lambda: x.fill_(value))
    return x


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """A hint: it labels operators for Paddle's own tools."""
    yield


@contextlib.contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """A hint: the whole program runs where its executor does."""
    yield
