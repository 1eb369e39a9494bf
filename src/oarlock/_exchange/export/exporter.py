"""From a function and its input specs to a program that has been checked against it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._compiler.trees import leaves_of, mapped
from ..._core.errors import add_note
from ..._core.state import recording
from ..._core.tensor import Tensor
from ..._formats.programs import Tagged, read_program, write_program
from ..._tracing.session import traced
from ..._tracing.traces import Trace
from ...static import InputSpec
from ..interpreter import Runner
from .builder import OPEN, PLACE, Builder, NoCounterpart, Value, dtype_attribute
from .examples import candidates
from .regions import ScriptWriter

_TOLERANCE = {2: 5e-2, 4: 1e-3, 8: 1e-3}  # By a number's bytes. Attributes have 32 bits.


class Exported(NamedTuple):
    program: bytes
    arrays: dict[str, np.ndarray]


def _with_tensors(arguments: Any, tensors: Iterable[Tensor]) -> Any:
    supply = (x.clone() for x in tensors)
    return mapped(lambda x: next(supply) if isinstance(x, InputSpec) else x, arguments)


def _flattened(results: Any) -> Iterator[Any]:
    """What a function returned, in the order of Paddle's outputs, which sorts a dict by key."""
    if isinstance(results, dict):
        keys = list(results)
        with contextlib.suppress(TypeError):
            keys = sorted(keys)
        results = [results[key] for key in keys]
    if isinstance(results, (list, tuple)):
        for each in results:
            yield from _flattened(each)
    else:
        yield results


def _accepted(
    function: Callable[..., Any], arguments: Any, specs: Sequence[InputSpec]
) -> tuple[list[list[Tensor]], list[list[Any]]]:
    """Samples on which `function` runs, and its results for them."""
    errors = []
    for samples in candidates(specs):
        try:
            return samples, [[*_flattened(function(*_with_tensors(arguments, s)))] for s in samples]
        except (ValueError, IndexError, AssertionError) as error:
            errors.append(error)
    add_note(
        errors[0],
        "jit.save runs the model on examples, and it failed for every size that was tried for the "
        "open axes. Give those axes fixed sizes in input_spec.",
    )
    raise errors[0]


def _write(
    b: Builder, trace: Trace, specs: Sequence[InputSpec], samples: Sequence[Sequence[Tensor]]
) -> list[bool]:
    """Returns, for each flattened result, whether it is an output. The others never vary."""
    columns = [[x.clone() for x in column] for column in zip(*samples)]
    for position, (spec, column) in enumerate(zip(specs, columns)):
        value = b.new([x.clone() for x in column], True)
        shape, name = Tagged("1.a_intarray", list(value.shape)), spec.name or f"x{position}"
        attributes = {"name": name, "shape": shape, "dtype": dtype_attribute(value.dtype)}
        b.append("data", [], [value], attributes | {"place": PLACE})
        b.bind(column[0]._data, value)
        b.tracked.update([value.id] * (value.dtype._kind == "float" and not spec.stop_gradient))
    writer = ScriptWriter(b)
    frames = [trace.frame([column[k] for column in columns]) for k in range(b.count)]
    writer.run(trace.body, frames)
    results = list(_flattened(writer.resolved(trace.body.yields[0], frames)))
    is_output = [isinstance(each, Value) for each in results]
    for position, output in enumerate(itertools.compress(results, is_output)):
        if isinstance(output.samples[0], list):
            raise NoCounterpart("it returns a list whose length varies")
        output = b.op("assign", output)  # Even an input or a repeat gets a value of its own.
        place = {"name": f"fetch_name_{position}", "col": position}
        b.append("fetch", [output], [b.new(output.samples)], place)
    b.finish()
    return is_output


def _agrees(ours: Tensor, eager: Any) -> bool:
    """A number that varies leaves the program as a tensor, so only its value is compared."""
    if isinstance(eager, Tensor) and ours._spec != eager._spec:
        return False
    a, b = (np.asarray(x._array() if isinstance(x, Tensor) else x, complex) for x in (ours, eager))
    margin = _TOLERANCE.get(ours.dtype.itemsize, 0) * np.abs(b[np.isfinite(b)]).max(initial=1)
    return np.allclose(a, b, 0, margin, equal_nan=True)


def _verify(runner: Runner, weights: Any, inputs: list[Tensor], expected: list[Any]) -> None:
    for position, (ours, eager) in enumerate(zip(runner(inputs, weights), expected, strict=True)):
        if eager is not None and not _agrees(ours, eager):
            shapes = [list(x._shape) for x in inputs]
            raise NoCounterpart(f"its output {position} would be wrong for inputs of {shapes}")


def exported(
    function: Callable[..., Any], arguments: Sequence[Any], state: Iterable[Tensor]
) -> Exported:
    """`arguments` hold an `InputSpec` for each tensor. `state` keeps its names in the program."""
    specs = [leaf for leaf in leaves_of(arguments) if isinstance(leaf, InputSpec)]
    open_axes = [frozenset(a for a, size in enumerate(s.shape) if size == OPEN) for s in specs]
    with recording(False):
        samples, expected = _accepted(function, arguments, specs)
        _, trace = traced(function, (_with_tensors(arguments, samples[0]), {}), open_axes)
        b = Builder(len(samples) - 1)
        b.outside_tensors = {id(x._fresh()._data): x for x in state}
        try:
            if isinstance(trace, str):
                raise NoCounterpart(trace)
            if trace.keeps_tensors:
                raise NoCounterpart("it keeps a tensor from one call to the next")
            is_output = _write(b, trace, specs, samples[:-1])
            if not any(is_output):
                raise NoCounterpart("it returns no tensor")
            text = write_program(b.program, b.types, b.tracked)
            program = read_program(text)
            weights = {value: b.arrays[each.name] for value, each in program.weights.items()}
            runner = Runner(program, "the exported program")
            for inputs, results in zip(samples, expected):
                if len(results) == len(is_output):  # Code may ask `in_dynamic_mode` what to return.
                    _verify(runner, weights, inputs, [*itertools.compress(results, is_output)])
        except NoCounterpart as reason:
            raise NotImplementedError(f"jit.save: cannot export this model: {reason}.") from None
    return Exported(text, b.arrays)
