"""Finding the operator and the row that a call fits, with nothing in it left unaccounted for."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection
from typing import Any

from ..._formats.numbering import VAR_TYPES
from ..._formats.old_programs import Call, Variable
from ..._operators import OPERATORS
from .table import HINT_ENDINGS, HINTS, NEUTRAL, REQUIRED, ROWS, Row, Setting


def bare(slot: str) -> str:
    return slot.rstrip("?*[]")


@functools.cache
def operators_by_old_name() -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for name in ROWS:
        for old in OPERATORS[name].old or [name]:
            found[old].append(name)
    return dict(found)


def held(call: Call, slot: str) -> list[Variable]:
    """What an operand's slot holds. An array that the call changes is named only as its output."""
    slots = call.outputs | call.inputs if "[]" in slot else call.inputs
    return slots.get(bare(slot), [])


def tensor_slot(call: Call, setting: Setting) -> str | None:
    """The slot that gives a setting, unless its attribute does."""
    slots = [*setting.slots.split(), setting.attribute]
    return next((slot for slot in slots if call.inputs.get(bare(slot))), None)


def check_attributes(call: Call, used: Collection[str], only: dict[str, Any]) -> None:
    for name, value in call.attributes.items():
        if name in only or (name in NEUTRAL and name not in used):
            if value != (accepted := only.get(name, NEUTRAL.get(name))):
                raise ValueError(f"its {name} is {value!r}, and only {accepted!r} is supported")
        elif name not in used and name not in HINTS and not name.endswith(HINT_ENDINGS):
            raise ValueError(f"its attribute {name!r} is unknown")


def _check_slot(slot: str, variables: list[Variable], is_optional: bool) -> None:
    if not (variables or is_optional) or (len(variables) > 1 and "*" not in slot):
        raise ValueError(f"its {bare(slot)} holds {len(variables)} variables")
    if any(each.is_array != ("[]" in slot) for each in variables):
        raise ValueError(f"its {bare(slot)} must be a tensor{' array' * ('[]' in slot)}")


def _check(call: Call, row: Row) -> None:
    slots, defaults = {*row.hints}, {was.old: was.default for was in row.attributes.values()}
    for operand in row.operands:
        if isinstance(operand, Setting):
            slots.update(map(bare, [*operand.slots.split(), operand.attribute]))
            defaults[operand.attribute] = None if tensor_slot(call, operand) else operand.default
        else:
            slots.add(bare(operand))
            _check_slot(operand, held(call, operand), "?" in operand or operand == "-")
    for slot in row.results:
        _check_slot(slot, call.outputs.get(bare(slot), []), True)
    if unknown := sorted(call.inputs.keys() - slots):
        raise ValueError(f"it is given a tensor as {unknown[0]!r}")
    for name, default in defaults.items():
        if default is REQUIRED and name not in call.attributes:
            raise ValueError(f"it has no {name}")
    check_attributes(call, {*defaults, *row.hints}, dict(row.only))


def operator_of(call: Call) -> str:
    """Raises ValueError, with the reason why the first row does not fit, if none does."""
    errors = []
    for name in operators_by_old_name()[call.name]:
        try:
            _check(call, ROWS[name])
        except ValueError as error:
            errors.append(error)
        else:
            return name
    raise errors[0]


def attributes_of(call: Call, row: Row) -> dict[str, Any]:
    found = {}
    for name, (old, default, is_dtype) in row.attributes.items():
        value = call.attributes.get(old, default)
        if is_dtype:
            code = default if value == -1 else value
            if code not in (-1, *VAR_TYPES):
                raise ValueError(f"its {old} is no dtype")
            value = VAR_TYPES.get(code, "Undefined")
        found[name] = "NCHW" if value == "AnyLayout" else value
    return found
