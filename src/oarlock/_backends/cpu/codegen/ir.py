"""A small language for writing LLVM IR as Python expressions and control flow.

Operators on `Value` emit instructions. Python numbers become constants, and scalars spread to
vectors as needed. Only names and numbers from this package ever reach the text.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .targets import Target


class Type(NamedTuple):
    element: str  # i1, i8, i16, i32, i64, u32, half, bfloat, float, double or ptr.
    lanes: int = 1

    def __str__(self) -> str:
        element = self.element.replace("u32", "i32")
        return element if self.lanes == 1 else f"<{self.lanes} x {element}>"

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def bits(self) -> int:
        return {"half": 16, "float": 32, "double": 64}.get(self.element) or int(self.element[1:])

    @property
    def suffix(self) -> str:
        """How an intrinsic's name spells this type."""
        element = f"{'f' if self.is_float else 'i'}{self.bits}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"


I32, I64, PTR = Type("i32"), Type("i64"), Type("ptr")
_EXCEPTIONS = {("ashr", "u32"): "lshr", ("add", "i1"): "or"}  # Bools add up as in NumPy.


def _arithmetic(integer: str, real: str = "", reflected: bool = False) -> Any:
    def operator(self: Value, other: Any) -> Value:
        x, y = self.builder.unify(*((other, self) if reflected else (self, other)))
        opcode = real if x.type.is_float else integer
        opcode = _EXCEPTIONS.get((opcode, x.type.element), opcode)
        return self.builder.emit(x.type, f"{opcode} {x}, {y.name}")

    return operator


def _comparison(integer: str, real: str) -> Any:
    def operator(self: Value, other: Any) -> Value:
        x, y = self.builder.unify(self, other)
        order = integer.replace("s", "u") if x.type.element == "i1" else integer
        opcode = f"fcmp {real}" if x.type.is_float else f"icmp {order}"
        return self.builder.emit(Type("i1", x.type.lanes), f"{opcode} {x}, {y.name}")

    return operator


class Value:
    """A scalar or a vector in a register."""

    def __init__(self, builder: Builder, type: Type, name: str) -> None:
        self.builder, self.type, self.name = builder, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("A kernel's value is not known in Python. Use `when` or `select`.")

    __add__, __radd__ = _arithmetic("add", "fadd"), _arithmetic("add", "fadd", True)
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", True)
    __mul__, __rmul__ = _arithmetic("mul", "fmul"), _arithmetic("mul", "fmul", True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", True)
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")  # Of non-negative numbers.
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    equals, differs = _comparison("eq", "oeq"), _comparison("ne", "une")

    def __neg__(self) -> Value:
        return self.builder.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.type.is_float else (self < 0).select(-self, self)

    def select(self, yes: Any, no: Any) -> Value:
        """`yes` where this condition holds, and `no` elsewhere."""
        x, y = self.builder.unify(yes, no, lanes=self.type.lanes)
        return self.builder.emit(x.type, f"select {self}, {x}, {y}")

    def any(self) -> Value:
        """Whether this condition holds in some lane."""
        if self.type.lanes == 1:
            return self
        return self.builder.call(Type("i1"), f"llvm.vector.reduce.or.{self.type.suffix}", self)

    def seldom(self, yes: Callable[[], Value], no: Value) -> Value:
        """`select`, but `yes` is computed only if some lane needs it."""
        result = self.builder.variable(no)
        with self.builder.when(self.any()):
            result.value = self.select(yes(), no)
        return result.value

    def at_most(self, limit: Any) -> Value:
        return (self > limit).select(limit, self)

    def at_least(self, limit: Any) -> Value:
        return (self < limit).select(limit, self)

    def intrinsic(self, name: str, *others: Any) -> Value:
        values = self.builder.unify(self, *others)
        return self.builder.call(values[0].type, f"llvm.{name}.{values[0].type.suffix}", *values)

    def multiply_add(self, factor: Any, addend: Any) -> Value:
        """Rounds once where the target has the instruction."""
        return self.intrinsic("fmuladd", factor, addend)

    def by_library(self, name: str, *others: Value) -> Value:
        """One of the C library's functions of doubles, called for each lane in turn."""
        b, vectors = self.builder, [x.to("double") for x in self.builder.unify(self, *others)]
        type, double = vectors[0].type, Type("double")
        if type == double:
            return b.call(double, name, *vectors).to(self.type.element)
        result = vectors[0]
        for lane in range(type.lanes):
            found = b.call(double, name, *(each.shuffle(each, [lane]) for each in vectors))
            result = b.emit(type, f"insertelement {result}, {found}, i32 {lane}")
        return result.to(self.type.element)

    def to(self, element: str) -> Value:
        """The same number as another type. A float must be within an integer's range."""
        source, goal = self.type, Type(element, self.type.lanes)
        unsigned = source.element in ("i1", "u32")
        if str(source) == str(goal):
            return Value(self.builder, goal, self.name)
        if element == "i1":
            return self.differs(0)
        if source.is_float != goal.is_float:
            opcode = "fptosi" if source.is_float else "uitofp" if unsigned else "sitofp"
        elif source.is_float:
            opcode = "fpext" if goal.bits > source.bits else "fptrunc"
        else:
            opcode = "trunc" if goal.bits < source.bits else "zext" if unsigned else "sext"
        return self.builder.emit(goal, f"{opcode} {self} to {goal}")

    def bits_as(self, element: str) -> Value:
        goal = Type(element, self.type.lanes)
        return self.builder.emit(goal, f"bitcast {self} to {goal}")

    def spread(self, lanes: int) -> Value:
        if self.type.lanes == lanes:
            return self
        goal = Type(self.type.element, lanes)
        first = self.builder.emit(goal, f"insertelement {goal} poison, {self}, i32 0")
        return first.shuffle(first, [0] * lanes)

    def shuffle(self, other: Value, picks: Sequence[int]) -> Value:
        """The lanes `picks` of this vector followed by `other`."""
        goal = Type(self.type.element, len(picks))
        if len(picks) == 1:
            return self.builder.emit(goal, f"extractelement {self}, i32 {picks[0]}")
        order = ", ".join(f"i32 {pick}" for pick in picks)
        return self.builder.emit(
            goal, f"shufflevector {self}, {other}, <{len(picks)} x i32> <{order}>"
        )

    def fold(self, combine: Callable[[Value, Value], Value]) -> Value:
        """All lanes combined into one, pairwise."""
        value = self
        while (lanes := value.type.lanes) > 1:
            halves = (range(lanes // 2), range(lanes // 2, lanes))
            value = combine(*(value.shuffle(value, half) for half in halves))
        return value


class Variable:
    """A value that changes across branches and loops."""

    def __init__(self, initial: Value) -> None:
        self._builder, self._type = initial.builder, initial.type
        self._slot = self._builder.stack(self._type)
        self.value = initial

    @property
    def value(self) -> Value:
        return self._builder.emit(self._type, f"load {self._type}, {self._slot}")

    @value.setter
    def value(self, value: Value | float) -> None:
        new = self._builder.coerce(value, self._type)
        self._builder.instruction(f"store {new}, {self._slot}")


class Module:
    """The text of some functions, and of the declarations that they need."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, str] = {}
        self.functions: dict[str, str] = {}

    @contextmanager
    def function(self, name: str, result: Type | None, **parameters: Type) -> Iterator[Builder]:
        builder = Builder(self, parameters)
        yield builder
        bits = self.target.vector_bytes * 8  # Otherwise LLVM splits 512-bit vectors in two.
        self.functions[name] = "\n".join(
            [
                f"define {result or 'void'} @{name}({', '.join(map(str, builder.arguments))}) "
                f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}" {{',
                *builder.allocations,
                *builder.lines,
                "  unreachable\n}" if result else "  ret void\n}",
            ]
        )

    def __str__(self) -> str:
        declared = [text for name, text in self.declarations.items() if name not in self.functions]
        return "\n".join([*self.functions.values(), *declared])


class Builder:
    """Emits the body of one function."""

    def __init__(self, module: Module, parameters: dict[str, Type]) -> None:
        self.module, self.target = module, module.target
        self.arguments = [Value(self, type, f"%{name}") for name, type in parameters.items()]
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self._count = 0

    def _fresh(self, hint: str) -> str:
        self._count += 1
        return f"{hint}.{self._count}"

    def instruction(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def emit(self, type: Type, text: str, hint: str = "") -> Value:
        name = "%" + self._fresh(hint or text.partition(" ")[0])
        self.instruction(f"{name} = {text}")
        return Value(self, type, name)

    def stack(self, type: Type, count: int = 1) -> Value:
        name = "%" + self._fresh("stack")
        self.allocations.append(f"  {name} = alloca {type}, i32 {count}")
        return Value(self, PTR, name)

    def constant(self, number: float, type: Type = I64) -> Value:
        """For integers and bools, an infinity stands for their highest or their lowest."""
        scalar = Type(type.element)
        if type.is_float:
            if type.element == "float":
                (number,) = struct.unpack("f", struct.pack("f", number))
            text = "0x" + struct.pack(">d", number).hex()
        elif type.element == "i1":
            text = "true" if number and number != -math.inf else "false"
        else:
            half = 1 << (type.bits - 1)
            number = {math.inf: half - 1, -math.inf: -half}.get(number, number)
            text = str((int(number) + half) % (2 * half) - half)
        return Value(self, type, text if type.lanes == 1 else f"splat ({scalar} {text})")

    def vector(self, numbers: Sequence[int], element: str = "i64") -> Value:
        items = ", ".join(f"{element} {number:d}" for number in numbers)
        return Value(self, Type(element, len(numbers)), f"<{items}>")

    def lane_numbers(self, lanes: int) -> Value:
        return self.vector(range(lanes), "i32")

    def coerce(self, value: Value | float, type: Type) -> Value:
        if not isinstance(value, Value):
            return self.constant(value, type)
        assert value.type.element == type.element, f"{value} is not {type}"
        return value.spread(type.lanes)

    def unify(self, *values: Any, lanes: int = 1) -> list[Value]:
        types = [value.type for value in values if isinstance(value, Value)] or [I64]
        type = Type(types[0].element, max(lanes, *(each.lanes for each in types)))
        return [self.coerce(value, type) for value in values]

    def variable(self, initial: Value | int) -> Variable:
        return Variable(*self.unify(initial))

    def call(self, result: Type | None, callee: str | Value, *arguments: Value) -> Any:
        """Call a function by its name or through its address."""
        if isinstance(callee, str):
            types = ", ".join(str(argument.type) for argument in arguments)
            self.module.declarations[callee] = f"declare {result or 'void'} @{callee}({types})"
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        text = f"call {result or 'void'} {name}({', '.join(map(str, arguments))})"
        if result is not None:
            return self.emit(result, text)
        self.instruction(text)
        return None

    def finish(self, result: Value | None = None) -> None:
        """Return from the function."""
        self.instruction("ret void" if result is None else f"ret {result}")
        self.lines.append(f"{self._fresh('unreachable')}:")

    def _enter(self, label: str) -> None:
        self.instruction(f"br label %{label}")
        self.lines.append(f"{label}:")

    def _continue_if(self, condition: Value, otherwise: str) -> None:
        label = self._fresh("then")
        self.instruction(f"br {condition}, label %{label}, label %{otherwise}")
        self.lines.append(f"{label}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        after = self._fresh("after")
        self._continue_if(condition, after)
        yield
        self._enter(after)

    @contextmanager
    def loop(self, hint: str = "loop") -> Iterator[Callable[[Value], None]]:
        """Repeats until the function that it yields is called with a false condition."""
        start, after = self._fresh(hint), self._fresh(f"{hint}.end")
        self._enter(start)
        yield lambda condition: self._continue_if(condition, after)
        self.instruction(f"br label %{start}")
        self.lines.append(f"{after}:")

    def range(
        self, start: Value | int, stop: Value | int, step: Value | int = 1, hint: str = "loop"
    ) -> Iterator[Value]:
        """A loop at run time: the body of the `for` statement is emitted once."""
        counter = self.variable(start)
        with self.loop(hint) as proceed:
            index = counter.value
            proceed(index < stop)
            yield index
            counter.value = index + step
