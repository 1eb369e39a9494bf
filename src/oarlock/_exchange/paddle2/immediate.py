"""Running one call of Paddle 2 at once, for `paddle._legacy_C_ops` and `LayerHelper`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._core.dtypes import DType
from ..._core.tensor import Tensor
from ..._core.views import detach
from ..._formats.numbering import VAR_CODES
from ..._formats.old_programs import Call, Variable
from ..._operators import OPERATORS, keywords_of
from ..._operators.direct import apart_from, as_operand, call_in_place
from ..._ops.arguments import tensor_argument
from ..._ops.operators import composite
from ..._ops.results import deliver
from ..._tracing.tracer import active_tracer
from .matching import attributes_of, bare, held, operator_of, operators_by_old_name, tensor_slot
from .rewrites import REWRITES, rewritten
from .table import ROWS, SIGNATURES, Setting

_RESHAPE = ("flatten2", "flatten_contiguous_range", "reshape2", "squeeze2", "unsqueeze2")
_Values = dict[Variable, Any]  # A variable of a slot with a `*` in `outputs` holds a whole list.


def old_names() -> set[str]:
    return {*operators_by_old_name(), *REWRITES}


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def _plain(value: Any) -> Any:
    if isinstance(value, DType):
        return VAR_CODES[value._label]
    return list(value) if isinstance(value, (list, tuple)) else value


def _operand(call: Call, operand: str | Setting, values: _Values) -> Any:
    if isinstance(operand, Setting):
        if (slot := tensor_slot(call, operand)) is None:
            return as_operand(call.attributes.get(operand.attribute, operand.default))
        operand = slot
    found = [values[variable] for variable in held(call, operand)]
    return found if len(found) > 1 or (found and "*" in operand) else next(iter(found), None)


def _steps(call: Call) -> list[tuple[Call, str]]:
    """The calls that stand for `call`, each with its operator."""
    try:
        return [(each, operator_of(each)) for each in rewritten(call)]
    except (KeyError, ValueError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"Oarlock cannot run this {call.name}: {reason}.") from None


def run(
    name: str, inputs: Mapping[str, Any], attributes: Mapping[str, Any], outputs: Sequence[str]
) -> list[Any]:
    """A tensor or a list of them for each slot of `outputs`, or None where that is an internal."""
    if name not in old_names():
        raise NotImplementedError(f"Oarlock does not have the operator {name}.")
    values: _Values = {}

    def variable_of(value: Any) -> Variable:
        x = tensor_argument(name, value)
        values[variable := Variable("an operand", 0, x._spec)] = x
        return variable

    given = {slot: _listed(value) for slot, value in inputs.items()}
    settings = {}
    for key, value in attributes.items():
        if any(isinstance(each, Tensor) for each in _listed(value)):
            given[key] = _listed(as_operand(value))
        elif value is not None:
            settings[key] = _plain(value)
    slots = {slot: list(map(variable_of, each)) for slot, each in given.items() if each}
    results = {slot: [Variable("a result", 0)] for slot in outputs}
    for call, operator in _steps(Call(name, slots, dict(results), settings)):
        row = ROWS[operator]
        operands = [_operand(call, each, values) for each in row.operands]
        found = OPERATORS[operator].entry(*operands, **keywords_of(attributes_of(call, row)))
        for slot, result in zip(row.results, found if type(found) is tuple else [found]):
            for variable in call.outputs.get(bare(slot), []):
                values[variable] = apart_from(operands, result)
    return [values.get(variable) for (variable,) in results.values()]


def _store(result: Tensor, target: Tensor) -> None:
    """A blank target, which `LayerHelper` has made, says whether it stops gradients."""
    tracer, stops = active_tracer(), vars(target).pop("_blank_stops", None)
    if stops is None:
        _announced(deliver, result, target)
        return
    result = _announced(detach, result) if stops else result
    if tracer is None:
        target._become(result)
    else:
        tracer.alias(target, result)


def _announced(function: Callable[..., Any], *args: Any) -> Any:
    tracer = active_tracer()
    return function(*args) if tracer is None else tracer.call(function, args)


def append(
    name: str,
    inputs: dict[str, Any],
    outputs: Mapping[str, Any],
    attributes: dict[str, Any],
    store: Callable[[Tensor, Tensor], None] = _store,
) -> None:
    """`run`, with the results stored in the tensors that `outputs` has for each slot."""
    found = _announced(run, name, inputs, attributes, list(outputs))
    for (slot, variables), value in zip(outputs.items(), found):
        results, targets = _listed(value), _listed(variables)
        if results and len(targets) != len(results):
            raise ValueError(f"{name}: {slot} has {len(results)} results, not {len(targets)}.")
        for result, target in zip(results, targets):
            store(result, target)


def _signature(name: str) -> tuple[list[str], list[str]]:
    """The slots of a function's leading arguments, and those of its results."""
    operators = operators_by_old_name().get(name)
    row = ROWS[operators[0]] if operators else ROWS["abs"]
    operands = [each for each in row.operands if isinstance(each, str) and each != "-"]
    inputs, _, outputs = SIGNATURES.get(name, "").partition(">")
    return [*map(bare, inputs.split() or operands)], [*map(bare, outputs.split() or row.results)]


def _call(name: str, *args: Any) -> Any:
    slots, outputs = _signature(name)
    count = next((i for i, each in enumerate(args) if isinstance(each, str)), len(args))
    given, pairs = dict(zip(slots, args[:count])), args[count:]
    # A number among the operands says how many results a slot has, which follows from the rest.
    if len(pairs) % 2 or any(type(each) is not int for each in args[len(slots) : count]):
        raise TypeError(f"{name} takes {', '.join(slots)}, and then names and values in turn.")
    inputs = {slot: x for slot, x in given.items() if slot not in outputs}
    found = run(name, inputs, dict(zip(pairs[::2], pairs[1::2])), outputs)
    for position, slot in enumerate(outputs):
        if isinstance(target := given.get(slot), Tensor):
            result = found[position]
            found[position] = target if result is None else deliver(result, target)
    return tuple(found) if len(found) > 1 else found[0]


@functools.cache
def function_for(name: str) -> Callable[..., Any] | None:
    """The function of `_legacy_C_ops` that has this name."""
    if (operator := name.removesuffix("_")) not in old_names():
        return None
    call = functools.partial(_call, operator)

    def function(*args: Any) -> Any:
        if operator == name:
            return call(*args)
        return call_in_place(operator, call, operator in _RESHAPE, args)

    function.__name__ = function.__qualname__ = name
    return composite(function)
