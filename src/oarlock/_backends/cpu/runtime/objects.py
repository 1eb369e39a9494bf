"""Python's objects and NumPy's arrays, as generated code sees them.

It calls only the stable parts of their C interfaces.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

from ..codegen.ir import PTR, Builder, Value
from ..codegen.memory import Pointer, as_address, as_word
from .driver import words_at

ARRAY = enum.IntEnum("ARRAY", "DATA RANK SHAPE STRIDES BASE DTYPE FLAGS", start=0)  # Its struct.
WRITEABLE = 0x400
_DTYPE_CODE = 1  # The word of a dtype's struct that has its kind, its byte order and its number.


def fields(instance: Value) -> Pointer:
    return words_at(instance) + object.__basicsize__ // 8


def type_of(instance: Value) -> Value:
    return as_address(fields(instance)[-1])


def symbol(b: Builder, name: str) -> Value:
    b.module.declarations[name] = f"@{name} = external global i8"
    return Value(b, PTR, f"@{name}")


def null(b: Builder) -> Value:
    return Value(b, PTR, "null")


def is_same(a: Value, b: Value) -> Value:
    return as_word(a).equals(as_word(b))


def is_null(instance: Value) -> Value:
    return as_word(instance).equals(0)


def is_none(instance: Value) -> Value:
    return is_same(instance, symbol(instance.builder, "none"))


def item(items: Value, position: Value | int) -> Value:
    """Of a tuple that is long enough."""
    return as_address((words_at(items) + tuple.__basicsize__ // 8)[position])


def field(instance: Value, kind: Any, name: str) -> Value:
    """Of a named tuple."""
    return item(instance, kind._fields.index(name))


def words_in(data: Value) -> Pointer:
    """Of a bytes object."""
    return words_at(data.builder.call(PTR, "PyBytes_AsString", data))


def new_reference(instance: Value) -> Value:
    instance.builder.call(None, "Py_IncRef", instance)
    return instance


def release(*instances: Value) -> None:
    """Any of them may be null."""
    for each in instances:
        each.builder.call(None, "Py_DecRef", each)


@contextlib.contextmanager
def failing_unless(result: Value) -> Iterator[None]:
    """If `result` is null, the body cleans up and the function passes the exception on."""
    with result.builder.when(is_null(result)):
        yield
        result.builder.finish(result)


def rank_of(array: Value) -> Value:
    return fields(array)[ARRAY.RANK] & 0xFFFFFFFF


def write_layout(array: Value, words: Pointer) -> Value:
    """Its dtype's code, its rank, its shape and its strides. Gives how many words those are."""
    own, rank = fields(array), rank_of(array)
    words[0], words[1] = fields(own[ARRAY.DTYPE])[_DTYPE_CODE], rank
    for axis in array.builder.range(0, rank):
        words[axis + 2] = words_at(own[ARRAY.SHAPE])[axis]
        words[axis + rank + 2] = words_at(own[ARRAY.STRIDES])[axis]
    return 2 + 2 * rank


def new_array(dtype: Value, layout: Pointer, data: Value, flags: Value) -> Value:
    """`layout` is the rank, the shape and the strides. With null `data`, NumPy finds the memory."""
    b, rank = dtype.builder, layout[0]
    kinds = symbol(b, "PyArray_Type"), new_reference(dtype)
    sizes = rank.to("i32"), (layout + 1).address, (layout + 1 + rank).address
    return b.call(PTR, "PyArray_NewFromDescr", *kinds, *sizes, data, flags.to("i32"), null(b))
