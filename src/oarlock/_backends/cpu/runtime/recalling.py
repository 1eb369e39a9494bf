"""The native half of recalls: it describes a call's arguments, and follows a call's instructions.

`describe` walks the arguments as a table of types says. It writes the call's *key*, and puts each
object that it meets in a register. The key leads to instructions, which make objects out of those.
Nothing here knows what a tensor is.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from ..codegen.ir import I32, I64, PTR, Builder, Module, Type, Value
from ..codegen.memory import Pointer, as_address, as_word
from .driver import words_at
from .objects import (
    ARRAY,
    WRITEABLE,
    failing_unless,
    field,
    fields,
    is_none,
    is_null,
    is_same,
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

# How a type is described. After SLOTS come their count, and of each its word and its `DETAIL`.
KIND = enum.IntEnum("KIND", "NAME TUPLE LIST DICT SLOTS", start=0)
# How much of an object the key holds: all; whether it is None; that of each item; or its layout.
DETAIL = enum.IntEnum("DETAIL", "ALL PRESENCE ITEMS ARRAY", start=0)

# An instruction is its code, its result's register, how many words follow, and those words.
# An operand is a register, or else the address of a constant.
CODE = enum.IntEnum("CODE", "RETURN IS EQUAL TUPLE LIST CALL RUN GET NEW SET VIEW CLAIM HIDE")
REGISTERS, _KEY_WORDS = 256, 512
_WRITTEN, _MET, _KEY, _FIRST_REGISTER = 0, 1, 2, 2 + _KEY_WORDS  # The words of a frame.


class Memory(NamedTuple):
    """What `recall` is bound to."""

    kinds: dict[type, bytes | None]  # It fills itself. None is a type that cannot be described.
    known: dict[bytes, tuple[bytes, Any] | None]  # Instructions and their constants, or None.
    context: Callable[[], tuple[Any, ...]]  # What else every call depends on.
    learn: Callable[..., Any]  # Makes a call that is not known: key, objects met, and the call.
    explained: Any = (IndexError, ValueError)  # The function is left to put these in its own words.


def _emit_describe(module: Module) -> None:
    """It gives 0 if the object cannot be described, and may then have set an exception."""
    with module.function("describe", I64, kinds=PTR, frame=PTR, subject=PTR, detail=I64) as b:
        kinds, _, subject, detail = b.arguments
        frame = words_at(b.arguments[1])

        def write(*words: Value | int) -> None:
            for word in words:
                frame[frame[_WRITTEN] + _KEY] = word
                frame[_WRITTEN] += 1

        def stop_if(condition: Value) -> None:
            with b.when(condition):
                b.finish(b.constant(0))

        def done(*words: Value | int) -> None:
            write(*words)
            b.finish(b.constant(1))

        def descend(part: Value, how_much: Value | int = DETAIL.ALL) -> None:
            arguments = kinds, frame.address, part, *b.unify(how_much)
            stop_if(b.call(I64, "describe", *arguments).equals(0))

        stop_if(is_null(subject) | (frame[_WRITTEN] > _KEY_WORDS - 3) | (frame[_MET] >= REGISTERS))
        with b.when(is_none(subject)):
            done(0)
        kind = type_of(subject)
        with b.when(is_same(kind, symbol(b, "PyLong_Type"))):
            overflow = words_at(b.stack(I64))
            overflow[0] = 0
            number = b.call(I64, "PyLong_AsLongLongAndOverflow", subject, overflow.address)
            stop_if(overflow[0].differs(0))
            done(1, number)
        with b.when(is_same(kind, symbol(b, "PyFloat_Type"))):
            done(2, b.call(Type("double"), "PyFloat_AsDouble", subject).bits_as("i64"))
        frame[frame[_MET] + _FIRST_REGISTER] = as_word(new_reference(subject))
        frame[_MET] += 1
        with b.when(detail.equals(DETAIL.PRESENCE)):
            done(3)
        with b.when(detail.equals(DETAIL.ARRAY)):
            stop_if(~is_same(kind, symbol(b, "PyArray_Type")))
            stop_if(frame[_WRITTEN] + 2 * rank_of(subject) > _KEY_WORDS - 4)
            write(4)
            frame[_WRITTEN] += write_layout(subject, frame + frame[_WRITTEN] + _KEY)
            done(fields(subject)[ARRAY.FLAGS] & WRITEABLE)
        entry = b.variable(b.call(PTR, "PyDict_GetItem", kinds, kind))
        with b.when(is_null(entry.value)):
            entry.value = b.call(PTR, "PyObject_GetItem", kinds, kind)
            release(entry.value)  # The table keeps it.
        stop_if(is_null(entry.value) | is_none(entry.value))
        how = words_in(entry.value)
        write(as_word(kind))
        with b.when(how[0].equals(KIND.NAME)):
            done(as_word(subject))
        with b.when(how[0].equals(KIND.SLOTS)):
            for slot in b.range(0, how[1]):
                descend(as_address(words_at(subject)[how[2 * slot + 2]]), how[2 * slot + 3])
            done()
        write(count := fields(subject)[0])  # The length, in all three.
        with b.when(how[0].equals(KIND.TUPLE)):
            for position in b.range(0, count):
                descend(item(subject, position))
            done()
        with b.when(how[0].equals(KIND.LIST)):
            how_much = detail.equals(DETAIL.ITEMS).select(DETAIL.PRESENCE, DETAIL.ALL)
            for position in b.range(0, count):
                descend(b.call(PTR, "PyList_GetItem", subject, position), how_much)
            done()
        cursor = words_at(b.stack(I64, 3))
        cursor[0] = 0
        for _ in b.range(0, count):
            places = ((cursor + i).address for i in range(3))
            stop_if(b.call(I32, "PyDict_Next", subject, *places).equals(0))
            descend(as_address(cursor[1]))
            descend(as_address(cursor[2]))
        done()


class _Instruction:
    """Each method emits one instruction's work, and gives its result: null for an exception."""

    def __init__(self, words: Pointer, registers: Pointer) -> None:
        self.b, self.count, self.words = words.builder, words[2], words + 3
        self._registers = registers

    def operand(self, position: Value | int) -> Value:
        word = self.words[position]
        is_register = word < REGISTERS
        return as_address(is_register.select(self._registers[is_register.select(word, 0)], word))

    def _nothing(self) -> Value:
        return new_reference(symbol(self.b, "none"))

    def _sequence(self, kind: str) -> Value:
        with failing_unless(made := self.b.call(PTR, f"{kind}_New", self.count)):
            pass
        for position in self.b.range(0, self.count):
            each = new_reference(self.operand(position))
            self.b.call(I32, f"{kind}_SetItem", made, position, each)
        return made

    def tuple(self) -> Value:
        return self._sequence("PyTuple")

    def list(self) -> Value:
        return self._sequence("PyList")

    def call(self) -> Value:
        """A function, and a tuple."""
        return self.b.call(PTR, "PyObject_CallObject", self.operand(0), self.operand(1))

    def run(self) -> Value:
        """A `Job`, and a list."""
        return self.b.call(PTR, "execute", self.operand(0), self.operand(1))

    def get(self) -> Value:
        """An object, and a name."""
        return self.b.call(PTR, "PyObject_GetAttr", self.operand(0), self.operand(1))

    def new(self) -> Value:
        """A type. Its slots are empty."""
        return self.b.call(PTR, "PyType_GenericAlloc", self.operand(0), self.b.constant(0))

    def set(self) -> Value:
        """An object, then of each slot its word and its value."""
        slots = words_at(self.operand(0))
        for position in self.b.range(1, self.count, 2):
            old = as_address(slots[self.words[position]])
            slots[self.words[position]] = as_word(new_reference(self.operand(position + 1)))
            with self.b.when(~is_null(old)):
                release(old)
        return self._nothing()

    def view(self) -> Value:
        """An array and a dtype, then as numbers an offset in bytes, flags, and a layout."""
        base, words = self.operand(0), self.words
        data = as_address(fields(base)[ARRAY.DATA] + words[2])
        with failing_unless(made := new_array(self.operand(1), words + 4, data, words[3])):
            pass
        self.b.call(I32, "PyArray_SetBaseObject", made, new_reference(base))
        return made

    def claim(self) -> Value:
        """A member, then an object and the name of its weak set, and the type of that."""
        b, owner, name = self.b, self.operand(1), self.operand(2)
        with failing_unless(found := b.call(PTR, "PyObject_GetAttr", owner, name)):
            pass
        members = b.variable(found)
        with b.when(is_none(found)):
            release(found)
            with failing_unless(made := b.call(PTR, "PyObject_CallNoArgs", self.operand(3))):
                pass
            with b.when(b.call(I32, "PyObject_SetAttr", owner, name, made) < 0):
                release(made)
                b.finish(null(b))
            members.value = made
        reference = b.call(PTR, "PyWeakref_NewRef", self.operand(0), members.value)
        with failing_unless(reference):
            release(members.value)
        b.call(None, "PyObject_GC_UnTrack", reference)
        failed = b.call(I32, "PyDict_SetItem", members.value, reference, symbol(b, "none")) < 0
        release(members.value, reference)
        with b.when(failed):
            b.finish(null(b))
        return self._nothing()

    def hide(self) -> Value:
        """Objects that can be part of no cycle, which the garbage collector need not visit."""
        for position in self.b.range(0, self.count):
            self.b.call(None, "PyObject_GC_UnTrack", self.operand(position))
        return self._nothing()


def _emit_follow(module: Module) -> None:
    """It gives null without an exception if IS or EQUAL finds a difference. Those come first."""
    with module.function("follow", PTR, instructions=PTR, registers=PTR) as b:
        position, registers = b.variable(as_word(b.arguments[0])), words_at(b.arguments[1])
        with b.loop():
            words = words_at(position.value)
            now, result = _Instruction(words, registers), b.variable(null(b))
            position.value = (now.words + now.count).word
            for code in CODE:
                with b.when(words[0].equals(code)):
                    if code is CODE.RETURN:
                        b.finish(new_reference(now.operand(0)))
                    elif code in (CODE.IS, CODE.EQUAL):
                        with b.when(~_agree(b, code, now.operand(0), now.operand(1))):
                            b.finish(null(b))
                        result.value = new_reference(symbol(b, "none"))
                    else:
                        result.value = getattr(now, code.name.lower())()
            with failing_unless(result.value):
                pass
            with b.when(words[1] < 0):
                release(result.value)
            with b.when(words[1] >= 0):
                registers[words[1]] = as_word(result.value)


def _agree(b: Builder, code: int, x: Value, y: Value) -> Value:
    if code == CODE.IS:
        return is_same(x, y)
    return b.call(I32, "PyObject_RichCompareBool", x, y, b.constant(2, I32)) > 0  # Py_EQ


def _emit_recall(module: Module) -> None:
    """It is given a function, a tuple, and a dict or None."""
    with module.function("recall", PTR, memory=PTR, call=PTR, count=I64) as b:
        memory, call = b.arguments[0], words_at(b.arguments[1])
        function, args, kwargs = (as_address(call[i]) for i in range(3))
        frame = words_at(b.stack(I64, _FIRST_REGISTER + REGISTERS))
        registers, key, result = frame + _FIRST_REGISTER, b.variable(null(b)), b.variable(null(b))
        frame[_WRITTEN], frame[_MET], frame[_KEY] = 1, 0, as_word(function)

        def clear(first: Value | int, end: Value) -> None:
            for register in b.range(first, end):
                release(as_address(registers[register]))

        def finish() -> None:
            clear(0, frame[_MET])
            release(key.value)
            b.finish(result.value)

        def finish_on_error() -> None:
            with b.when(~is_null(b.call(PTR, "PyErr_Occurred"))):
                finish()

        def call_plainly() -> None:
            finish_on_error()
            clear(0, frame[_MET])
            release(key.value)
            keywords = as_address(is_none(kwargs).select(0, as_word(kwargs)))
            b.finish(b.call(PTR, "PyObject_Call", function, args, keywords))

        context = b.call(PTR, "PyObject_CallNoArgs", field(memory, Memory, "context"))
        described = b.variable(1)
        for subject in (context, args, kwargs):
            with b.when(described.value.differs(0)):
                where = field(memory, Memory, "kinds"), frame.address
                described.value = b.call(I64, "describe", *where, subject, b.constant(DETAIL.ALL))
        release(context)
        with b.when(described.value.differs(0)):
            text = (frame + _KEY).address, frame[_WRITTEN] * 8
            key.value = b.call(PTR, "PyBytes_FromStringAndSize", *text)
        with b.when(is_null(key.value)):
            call_plainly()
        found = b.call(PTR, "PyDict_GetItem", field(memory, Memory, "known"), key.value)
        with b.when(is_none(found)):
            call_plainly()
        with b.when(~is_null(found)):
            words = words_in(item(new_reference(found), 0))  # The first is how many registers.
            for register in b.range(frame[_MET], words[0]):
                registers[register] = 0
            result.value = b.call(PTR, "follow", (words + 1).address, registers.address)
            clear(frame[_MET], words[0])
            release(found)
            with b.when(~is_null(result.value)):
                finish()
            with b.when(
                b.call(I32, "PyErr_ExceptionMatches", field(memory, Memory, "explained")) > 0
            ):
                b.call(None, "PyErr_Clear")
                call_plainly()
            finish_on_error()
        met, given = (
            b.call(PTR, "PyTuple_New", frame[_MET]),
            b.call(PTR, "PyTuple_New", b.constant(5)),
        )
        with b.when(~is_null(met) & ~is_null(given)):
            for register in b.range(0, frame[_MET]):
                each = new_reference(as_address(registers[register]))
                b.call(I32, "PyTuple_SetItem", met, register, each)
            for place, each in enumerate((key.value, met, function, args, kwargs)):
                b.call(I32, "PyTuple_SetItem", given, b.constant(place), new_reference(each))
            result.value = b.call(PTR, "PyObject_CallObject", field(memory, Memory, "learn"), given)
        release(met, given)
        finish()


def emit(module: Module) -> None:
    """The function `recall`."""
    for each in (_emit_describe, _emit_follow, _emit_recall):
        each(module)
