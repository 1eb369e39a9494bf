"""From a function and its input specs to a program."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._compiler.trees import leaves_of, mapped, opened
from ..._core.shapes import Spec
from ..._core.state import open_to, recording, state, using
from ..._core.tensor import Tensor, wrap
from ..._formats.old_programs import read_old_program, write_old_program
from ..._formats.programs import Tagged, read_program, write_program
from ..._formats.source import BadFile
from ..._ir.program import Program, walk
from ..._ops.flags import use_pir_api
from ..._tracing.input_spec import InputSpec
from ..._tracing.session import translated
from ...nn import Layer
from .. import paddle2
from ..interpreter import check
from ..models import OLD_SUFFIX, PROGRAM_SUFFIX
from .branches import explored
from .builder import PLACE, Builder, declared, dtype_attribute
from .errors import NoCounterpart
from .lists import Items
from .regions import Exporting
from .translator import Translator


class Exported(NamedTuple):
    program: bytes
    arrays: dict[str, np.ndarray]
    suffix: str  # Of the program's file.
    trainable: frozenset[str]  # The names of the arrays that training would change.
    types: dict[int, Any]  # Of the program's values, with -1 for an open size.


def _flattened(results: Any) -> Iterator[Any]:
    """What a function returned, in the order of Paddle's outputs, which sorts a dict by key."""
    if type(results) is dict:
        with contextlib.suppress(TypeError):
            results = dict(sorted(results.items(), key=lambda item: item[0]))
    if (parts := opened(results)) is None:
        yield results
        return
    kind, items = parts
    for each in items[: len(kind.keys) or None]:
        yield from _flattened(each)


def _names(function: Callable[..., Any], arguments: Sequence[Any]) -> list[str]:
    """A name for each spec: its own, or else that of its argument, with a number if need be."""
    given: list[str] = []
    with contextlib.suppress(TypeError, ValueError):
        signature = inspect.signature(function.forward if isinstance(function, Layer) else function)
        for name, each in signature.parameters.items():
            given += [name] * (len(arguments) if each.kind is each.VAR_POSITIONAL else 1)
    pairs = [
        (spec, name)
        for argument, name in zip(arguments, itertools.chain(given, itertools.repeat("x")))
        for spec in leaves_of(argument)
        if isinstance(spec, InputSpec)
    ]
    names = [spec.name for spec, _ in pairs]
    for position, (spec, stem) in enumerate(pairs):
        is_alone = [name for _, name in pairs].count(stem) == 1
        numbered = (f"{stem}_{n}" for n in itertools.count())
        candidates = itertools.chain([stem] * is_alone, numbered)
        names[position] = spec.name or next(name for name in candidates if name not in names)
    if len(set(names)) < len(names):
        raise ValueError(f"jit.save: each input needs a name of its own, but they are {names}.")
    return names  # type: ignore[return-value]


def _input(t: Translator, spec: InputSpec, name: str) -> Tensor:
    value = t.b.new(Spec(tuple(spec.shape), spec.dtype))  # type: ignore[arg-type]
    shape = Tagged("1.a_intarray", list(declared(value.spec).shape))
    attributes = {"name": name, "shape": shape, "dtype": dtype_attribute(value.dtype)}
    t.b.append("data", [], [value.id], attributes | {"place": PLACE})
    t.b.tracked.update([value.id] * (value.dtype._kind == "float" and not spec.stop_gradient))
    return t.tensor_of(value)


def _write(
    t: Translator,
    function: Callable[..., Any],
    arguments: Any,
    wanted: Sequence[int] | None,
    names: Sequence[str],
) -> None:
    b, specs = t.b, [leaf for leaf in leaves_of(arguments) if isinstance(leaf, InputSpec)]
    inputs = [_input(t, *pair) for pair in zip(specs, _names(function, arguments))]

    def outputs() -> list[Tensor]:
        supply = (wrap(x._data) for x in inputs)
        given = mapped(lambda x: next(supply) if isinstance(x, InputSpec) else x, arguments)
        results = list(_flattened(translated(function, (given, {}), Exporting(t))))
        if Items in map(type, results):
            raise NoCounterpart("it returns a list whose length varies")
        tensors = [x for x in results if isinstance(x, Tensor)]
        t.require_unambiguous(tensors)
        if wanted is not None and not all(-len(tensors) <= i < len(tensors) for i in wanted):
            raise IndexError(f"jit.save: output_spec has {[*wanted]}, of {len(tensors)} outputs.")
        return tensors if wanted is None else [tensors[position] for position in wanted]

    results = explored(t, outputs, is_whole=True)
    if not results:
        raise NoCounterpart("it returns no tensor")
    for position, value in enumerate(map(t.value, results)):
        output = b.op("assign", value, gives=value.spec)  # Even an input or a repeat needs one.
        place = {"name": names[position] if names else f"fetch_name_{position}", "col": position}
        b.append("fetch", [output], [b.new(output.spec).id], place)
    b.finish()


def _drop_unread(program: Program, names: Collection[str]) -> None:
    read = {value for each in walk(program.operations) for value in each.operands}
    for each in program.named("data"):
        if each.attributes["name"] in names and each.results[0] not in read:
            program.operations[:] = [other for other in program.operations if other is not each]


def _encoded(b: Builder, as_json: bool) -> tuple[bytes, str]:
    """The program's file, once it is seen to load, and its suffix."""
    text = write_program(b.program, b.types, b.tracked)
    check(program := read_program(text))
    if as_json:
        return text, PROGRAM_SUFFIX
    data = write_old_program(paddle2.as_calls(program, b.types, b.tracked))
    check(paddle2.translated(read_old_program(data)))
    return data, OLD_SUFFIX


def exported(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    kept: Iterable[Tensor],
    wanted: Sequence[int] | None = None,
    optional: Collection[str] = (),
    as_json: bool = False,
    output_names: Sequence[str] = (),
) -> Exported:
    """`arguments` hold an `InputSpec` for each tensor, and `wanted` are positions of outputs.

    The tensors that are `kept` have their names in the program. Inputs whose names are `optional`
    are left out if nothing reads them. Unless it is wanted `as_json`, `FLAGS_enable_pir_api`
    chooses its format.
    """
    b = Builder(state.backend)
    t = Translator(b, kept)
    try:
        with using(t), open_to(b.facts), recording(False):
            _write(t, function, arguments, wanted, output_names)
        _drop_unread(b.program, optional)
        data, suffix = _encoded(b, as_json or use_pir_api())
    except NoCounterpart as problem:
        raise problem.as_error() from None
    except BadFile as fault:
        raise NotImplementedError(f"jit.save: the program for this model {fault}.") from None
    finally:
        t.release()
    trainable = frozenset(each.name for each in b.program.weights.values() if each.is_trainable)
    return Exported(data, b.arrays, suffix, trainable, b.types)
