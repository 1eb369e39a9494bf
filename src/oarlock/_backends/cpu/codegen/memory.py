"""Typed memory access for kernels. 16-bit floats and bools are converted as they come and go."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...._core import dtypes
from ...._core.dtypes import DType
from .ir import I32, I64, PTR, Builder, Type, Value

CACHE_LINE = 64  # Bytes.
_STORED = {
    dtypes.bool_: "i8",
    dtypes.uint8: "i8",
    dtypes.int8: "i8",
    dtypes.int16: "i16",
    dtypes.int32: "i32",
    dtypes.int64: "i64",
    dtypes.float16: "i16",
    dtypes.bfloat16: "i16",
    dtypes.float32: "float",
    dtypes.float64: "double",
}
COMPUTED = _STORED | {
    dtypes.bool_: "i1",
    dtypes.uint8: "i16",
    dtypes.float16: "float",
    dtypes.bfloat16: "float",
}


def as_address(word: Value) -> Value:
    return word.builder.emit(PTR, f"inttoptr {word} to ptr")


def as_word(address: Value) -> Value:
    return address.builder.emit(I64, f"ptrtoint {address} to i64")


class Pointer:
    """The address of an element. Offsets count elements; accesses need only their alignment."""

    def __init__(self, address: Value, dtype: DType) -> None:
        self.address, self.dtype, self.builder = address, dtype, address.builder

    @classmethod
    def at(cls, word: Value, dtype: DType) -> Pointer:
        return cls(as_address(word), dtype)

    @property
    def word(self) -> Value:
        return as_word(self.address)

    def follow(self, position: Value | int, dtype: DType) -> Pointer:
        """An entry of a table of addresses."""
        return Pointer.at(self[position], dtype)

    def __add__(self, offset: Value | int) -> Pointer:
        (count,) = self.builder.unify(offset)
        text = f"getelementptr {_STORED[self.dtype]}, {self.address}, {count}"
        return Pointer(self.builder.emit(PTR, text, "address"), self.dtype)

    def __getitem__(self, offset: Value | int) -> Value:
        return (self + offset).load()

    def __setitem__(self, offset: Value | int, value: Value | float) -> None:
        (self + offset).store(value)

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        """Lanes outside `mask` are not read, and give zero."""
        builder, type = self.builder, Type(_STORED[self.dtype], lanes)
        if mask is None:
            stored = builder.emit(type, f"load {type}, {self.address}, align {self.dtype.itemsize}")
        else:
            arguments = self.address, self._alignment(), mask, builder.constant(0, type)
            stored = builder.call(type, f"llvm.masked.load.{type.suffix}.p0", *arguments)
        return _decode(stored, self.dtype)

    def store(self, value: Value | float, lanes: int = 1, mask: Value | None = None) -> None:
        builder = self.builder
        stored = _encode(builder.coerce(value, Type(COMPUTED[self.dtype], lanes)), self.dtype)
        if mask is None:
            builder.instruction(f"store {stored}, {self.address}, align {self.dtype.itemsize}")
        else:
            name = f"llvm.masked.store.{stored.type.suffix}.p0"
            builder.call(None, name, stored, self.address, self._alignment(), mask)

    def store_first(self, value: Value | float, lanes: int, count: Value) -> None:
        """Store the first `count` lanes, which are fewer than all."""
        builder, place = self.builder, self
        if builder.target.stores_under_mask:
            self.store(value, lanes, first_lanes(count, lanes))
            return
        rest = builder.coerce(value, Type(COMPUTED[self.dtype], lanes))
        while lanes := lanes // 2:
            low, high = (rest.shuffle(rest, range(i, i + lanes)) for i in (0, lanes))
            with builder.when(takes := (count & lanes).differs(0)):
                place.store(low, lanes)
            rest, place = takes.select(high, low), place + (count & lanes)

    def prefetch(self, to_write: bool = False) -> None:
        """A hint, which is harmless at any address."""
        flags = (self.builder.constant(flag, I32) for flag in (to_write, 3, 1))  # Keep it, as data.
        self.builder.call(None, "llvm.prefetch.p0", self.address, *flags)

    def _alignment(self) -> Value:
        return self.builder.constant(self.dtype.itemsize, I32)


class Span(NamedTuple):
    """One vector's worth of a run of elements. Only the last of a run has a mask."""

    start: Value
    lanes: int
    mask: Value | None = None
    length: Value | None = None  # Of what the mask covers.

    def load(self, pointer: Pointer) -> Value:
        return (pointer + self.start).load(self.lanes, self.mask)

    def store(self, pointer: Pointer, value: Value | float) -> None:
        if self.length is None:
            (pointer + self.start).store(value, self.lanes)
        else:
            (pointer + self.start).store_first(value, self.lanes, self.length)

    def within(self, value: Value, outside: Value | float) -> Value:
        """`value`, with `outside` in the lanes past the end of the run."""
        return value if self.mask is None else self.mask.select(value, outside)


def first_lanes(count: Value, lanes: int) -> Value:
    """The mask of the first `count` lanes; `count` may be negative or exceed `lanes`."""
    return count.builder.lane_numbers(lanes) < count.at_most(lanes).at_least(0).to("i32")


def sweep(builder: Builder, count: Value, lanes: int, is_whole: bool = False) -> Iterator[Span]:
    """Cover `count` elements. The body is emitted twice: for whole vectors, and for any rest."""
    whole = count & -lanes
    for start in builder.range(0, whole, lanes, "vectors"):
        yield Span(start, lanes)
    if lanes > 1 and not is_whole:
        with builder.when(whole < count):
            yield Span(whole, lanes, first_lanes(count - whole, lanes), count - whole)


def rounded(value: Value, dtype: DType) -> Value:
    """`value` as it would be after being stored as `dtype`."""
    return _decode(_encode(value, dtype), dtype) if dtype._narrow else value


def _decode(stored: Value, dtype: DType) -> Value:
    if dtype is dtypes.bool_:
        return stored.differs(0)
    if dtype is dtypes.uint8:
        return stored.to("i16") & 0xFF
    if dtype is dtypes.bfloat16:
        return (stored.to("i32") << 16).bits_as("float")
    if dtype is not dtypes.float16:
        return stored
    if stored.builder.target.converts_float16:
        return stored.bits_as("half").to("float")
    bits = stored.to("i32")
    magnitude = (bits & 0x7FFF) << 13
    finite = (magnitude.bits_as("float") * 2.0**112).bits_as("i32")  # Rebiases the exponent.
    wide = (magnitude >= 0x7C00 << 13).select(magnitude | 0x7F800000, finite)
    return (wide | (bits & 0x80000000)).bits_as("float")


def _encode(value: Value, dtype: DType) -> Value:
    """Rounds to nearest, ties to even, in integers: LLVM would call a library for each lane."""
    if dtype in (dtypes.bool_, dtypes.uint8):
        return value.to("i8")
    if not dtype._narrow:
        return value
    bits = value.bits_as("u32")
    if dtype is dtypes.bfloat16:
        nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return value.differs(value).select(0x7FC0, nearest).to("i16")
    if value.builder.target.converts_float16:
        return value.to("half").bits_as("i16")
    size, magnitude = abs(value), bits & 0x7FFFFFFF
    normal = (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    tiny = (size + 0.5).bits_as("u32") - (126 << 23)  # The addition rounds to units of 2**-24.
    narrow = (size >= 65536.0).select(0x7C00, (size < 2.0**-14).select(tiny, normal))
    return (value.differs(value).select(0x7E00, narrow) | ((bits >> 16) & 0x8000)).to("i16")
