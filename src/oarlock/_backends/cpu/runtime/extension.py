"""A CPython extension that is generated at run time: the path from NumPy arrays to the driver.

Its functions are built-ins, each bound to the object that it works from.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..codegen.ir import I32, I64, PTR, Builder, Module, Value
from ..codegen.memory import Pointer
from ..codegen.targets import Target
from . import driver, recalling
from .driver import words_at
from .objects import (
    ARRAY,
    WRITEABLE,
    failing_unless,
    field,
    fields,
    is_none,
    is_null,
    item,
    new_array,
    new_reference,
    null,
    rank_of,
    release,
    symbol,
    type_of,
    words_in,
    write_layout,
)

_NO_ARGUMENTS, _ONE_ARGUMENT, _FAST_CALL = 0x4, 0x8, 0x80
_FUNCTIONS = {
    "allocate": _NO_ARGUMENTS,
    "execute": _ONE_ARGUMENT,
    "launch": _FAST_CALL,
    "layouts": _ONE_ARGUMENT,
    "recall": _FAST_CALL,
}
_NUMPY_SLOTS = {"PyArray_Type": 2, "PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}


class Recipe(NamedTuple):
    """How to make an array. Without `take`, NumPy finds the memory."""

    dtype: np.dtype
    words: bytes  # As int64: the rank, the shape, and the strides in bytes.
    take: Callable[[], np.ndarray] | None = None  # Gives a block of memory. If it fails,
    grow: Callable[[], np.ndarray] | None = None  # this does.
    idle: list[np.ndarray] | None = None  # Gets the block when its last array dies.


class Job(NamedTuple):
    """A program's arrays are the first that `recipes` make, the operands, and then the others."""

    table: np.ndarray
    recipes: tuple[Recipe | None, ...]
    gives_one: bool  # Whether it returns its only result, and no tuple.
    on_failure: Callable[[list[Any]], None]  # Gets the operands, and raises.
    constants: Any  # The table holds their addresses.


def _slots(b: Builder, count: Value) -> Pointer:
    slots = words_at(b.emit(PTR, f"alloca i64, {count + 1}", "slots"))
    slots[0] = 0
    return slots


def _emit_layouts(module: Module) -> None:
    """For a list of arrays, int64 words: of each the dtype's code, rank, shape and strides.

    It gives None if an item is no array.
    """
    with module.function("layouts", PTR, unused=PTR, arrays=PTR) as b:
        arrays, size = b.arguments[1], b.variable(0)
        count = b.call(I64, "PyList_Size", arrays)
        with b.when(count < 0):
            b.finish(null(b))
        for index in b.range(0, count):
            array = b.call(PTR, "PyList_GetItem", arrays, index)
            kind = type_of(array)
            with b.when(b.call(I32, "PyType_IsSubtype", kind, symbol(b, "PyArray_Type")) < 1):
                b.finish(new_reference(symbol(b, "none")))
            size.value += 2 + 2 * rank_of(array)
        result = b.call(PTR, "PyBytes_FromStringAndSize", null(b), size.value * 8)
        with failing_unless(result):
            pass
        words, size.value = words_in(result), 0
        for index in b.range(0, count):
            size.value += write_layout(
                b.call(PTR, "PyList_GetItem", arrays, index), words + size.value
            )
        b.finish(result)


def _emit_give_back(module: Module) -> None:
    """A block's capsule dies. Python code at this point would swallow a Ctrl-C."""
    with module.function("give_back", None, capsule=PTR) as b:
        block = b.call(PTR, "PyCapsule_GetPointer", b.arguments[0], null(b))
        idle = b.call(PTR, "PyCapsule_GetContext", b.arguments[0])
        b.call(I32, "PyList_Append", idle, block)
        release(block, idle)


def _emit_allocate(module: Module) -> None:
    with module.function("allocate", PTR, recipe=PTR, unused=PTR) as b:
        recipe = b.arguments[0]

        def made_at(data: Value, flags: int) -> Value:
            layout = words_in(field(recipe, Recipe, "words"))
            return new_array(field(recipe, Recipe, "dtype"), layout, data, b.constant(flags))

        with b.when(is_none(take := field(recipe, Recipe, "take"))):
            b.finish(made_at(null(b), 0))
        taken = b.variable(b.call(PTR, "PyObject_CallNoArgs", take))
        with b.when(is_null(taken.value)):
            b.call(None, "PyErr_Clear")
            taken.value = b.call(PTR, "PyObject_CallNoArgs", field(recipe, Recipe, "grow"))
        with failing_unless(block := taken.value):
            pass
        capsule = b.call(PTR, "PyCapsule_New", block, null(b), Value(b, PTR, "@give_back"))
        with failing_unless(capsule):
            release(block)
        b.call(I32, "PyCapsule_SetContext", capsule, new_reference(field(recipe, Recipe, "idle")))
        array = made_at(words_at(fields(block)[ARRAY.DATA]).address, WRITEABLE)
        with failing_unless(array):
            release(capsule)
        b.call(I32, "PyArray_SetBaseObject", array, capsule)  # Views then refer to `array`.
        b.finish(array)


def _emit_execute(module: Module) -> None:
    """A `Job`, on a list of operands that are laid out exactly as planned."""
    with module.function("execute", PTR, job=PTR, operands=PTR) as b:
        job, operands = b.arguments
        recipes, given = field(job, Job, "recipes"), b.call(I64, "PyList_Size", operands)
        count = b.call(I64, "PyTuple_Size", recipes)
        slots = _slots(b, given + count)
        with failing_unless(made := b.call(PTR, "PyTuple_New", count)):
            pass
        for index in b.range(0, count):
            recipe = item(recipes, index)
            with b.when(~is_none(recipe)):
                with failing_unless(array := b.call(PTR, "allocate", recipe, null(b))):
                    release(made)
                b.call(I32, "PyTuple_SetItem", made, index, array)
                slots[index.equals(0).select(1, given + index + 1)] = fields(array)[ARRAY.DATA]
        for index in b.range(0, given):
            slots[index + 2] = fields(b.call(PTR, "PyList_GetItem", operands, index))[ARRAY.DATA]
        table = words_at(fields(field(job, Job, "table"))[ARRAY.DATA])
        with b.when(b.call(I64, "run", table.address, slots.address).differs(0)):
            release(made)
            arguments = b.call(PTR, "PyTuple_New", b.constant(1))
            with failing_unless(arguments):
                pass
            b.call(I32, "PyTuple_SetItem", arguments, b.constant(0), new_reference(operands))
            failure = b.call(PTR, "PyObject_CallObject", field(job, Job, "on_failure"), arguments)
            release(arguments)
            b.finish(failure)
        gives_one = b.call(I32, "PyObject_IsTrue", field(job, Job, "gives_one")) > 0
        result = b.variable(null(b))
        with b.when(gives_one):
            result.value = new_reference(item(made, 1))
        with b.when(~gives_one):
            result.value = b.call(PTR, "PyTuple_GetSlice", made, b.constant(1), count)
        release(made)
        b.finish(result.value)


def _emit_launch(module: Module) -> None:
    """A table, on all of its arrays. It returns what the driver's `run` does."""
    with module.function("launch", PTR, table=PTR, arrays=PTR, count=I64) as b:
        table, arrays, count = b.arguments
        slots = _slots(b, count)
        for index in b.range(0, count):
            slots[index + 1] = fields(words_at(arrays)[index])[ARRAY.DATA]
        failed = b.call(I64, "run", words_at(fields(table)[ARRAY.DATA]).address, slots.address)
        b.finish(b.call(PTR, "PyLong_FromLongLong", failed))


def module_for(target: Target) -> Module:
    module = Module(target)
    driver.emit(module)
    for emit in (_emit_layouts, _emit_give_back, _emit_allocate, _emit_execute, _emit_launch):
        emit(module)
    recalling.emit(module)
    return module


def c_function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_ADDRESS = ctypes.c_void_p
_bound = c_function("PyCFunction_NewEx", ctypes.py_object, _ADDRESS, ctypes.py_object, _ADDRESS)
_opened = c_function("PyCapsule_GetPointer", _ADDRESS, ctypes.py_object, _ADDRESS)


def imports_of(module: Module) -> dict[str, int]:
    """The addresses of what the module needs, but for the C library's names."""
    package = sys.modules.get("numpy._core._multiarray_umath")
    capsule = (package or sys.modules["numpy.core._multiarray_umath"])._ARRAY_API
    numpy = ctypes.cast(_opened(capsule, None), ctypes.POINTER(_ADDRESS))
    windows = getattr(ctypes, "windll", None)
    yield_core = windows.kernel32.SwitchToThread if windows else ctypes.CDLL(None).sched_yield
    names = (name for name in module.declarations if name[:2] == "Py" and name not in _NUMPY_SLOTS)
    functions = {name: getattr(ctypes.pythonapi, name) for name in names}
    return {
        **{name: ctypes.cast(f, _ADDRESS).value or 0 for name, f in functions.items()},
        **{name: numpy[slot] for name, slot in _NUMPY_SLOTS.items()},
        "yield_core": ctypes.cast(yield_core, _ADDRESS).value or 0,
        "none": id(None),
    }


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", _ADDRESS),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Extension:
    """`worker` is the address of the function that a pool's threads run."""

    def __init__(self, target: Target) -> None:
        from ..codegen import llvm

        module = module_for(target)
        exports = [(str(module), ["worker", *_FUNCTIONS])]
        self.worker, *addresses = llvm.load(exports, target, 1, imports_of(module))
        self._definitions = {
            name: ctypes.addressof(llvm.immortal(_MethodDefinition(name.encode(), address, flags)))
            for (name, flags), address in zip(_FUNCTIONS.items(), addresses)
        }
        self.layouts: Callable[[list[Any]], bytes | None] = self._bind("layouts", None)

    def _bind(self, name: str, subject: Any) -> Any:
        return _bound(self._definitions[name], subject, None)

    def allocator(self, recipe: Recipe) -> Callable[[], np.ndarray]:
        return self._bind("allocate", recipe)

    def executor(self, job: Job) -> Callable[[list[Any]], Any]:
        return self._bind("execute", job)

    def launcher(self, table: np.ndarray) -> Callable[..., int]:
        return self._bind("launch", table)

    def recaller(self, memory: recalling.Memory) -> Callable[..., Any]:
        return self._bind("recall", memory)


extension = functools.cache(Extension)
