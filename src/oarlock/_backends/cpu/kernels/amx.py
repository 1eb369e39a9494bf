"""Intel's matrix unit, as a microkernel of `gemm`: 32 by 32 sums of pairs of bfloat16.

Each of its eight registers is a *matrix* of 16 rows of 16 words. Four hold sums, two hold rows of
`a`, and two a stretch of a panel. It reads rows only at equal distances, so `a` is packed.
"""

from __future__ import annotations

import ctypes
import itertools
import sys

from ...._core.dtypes import float32, int64
from ..codegen.ir import I32, I64, Builder, Type, Value
from ..codegen.memory import Pointer

SIDE = 16
ROWS = COLUMNS = 2 * SIDE
_A, _B = 4, 6  # The first of each operand's two matrices.
# Palette 1, in which all eight matrices have 64 bytes in a row, and 16 rows.
CONFIGURATION = (1, 0, *[0x0040_0040_0040_0040] * 2, 0, 0, 0x1010_1010_1010_1010, 0)
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def is_permitted() -> bool:
    """Linux saves these registers only for a process that has asked for them."""
    arguments = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return sys.platform != "linux" or ctypes.CDLL(None).syscall(*arguments) == 0


def instruction(b: Builder, name: str, *operands: int | Value) -> None:
    """A Python number among the operands names a matrix."""
    values = (b.constant(each, Type("i8")) if isinstance(each, int) else each for each in operands)
    b.call(None, f"llvm.x86.{name}", *values)


def configure(b: Builder) -> None:
    words = Pointer(b.stack(I64, len(CONFIGURATION)), int64)
    for position, word in enumerate(CONFIGURATION):
        words[position] = word
    instruction(b, "ldtilecfg", words.address)


def release(b: Builder) -> None:
    instruction(b, "tilerelease")


def pitch_for(depth: Value | int) -> Value | int:
    """Of the rows of a packed `a`. Past `depth` they hold zeros."""
    return (depth + (SIDE - 1)) // SIDE * SIDE


def _step(a: Pointer, a_pitch: Value, panel: Pointer, b_pitch: Value) -> None:
    b = a.builder
    for half in range(2):
        instruction(b, "tileloadd64", _A + half, (a + a_pitch * (half * SIDE)).address, a_pitch * 4)
        instruction(b, "tileloadd64", _B + half, (panel + half * SIDE).address, b_pitch * 4)
    for row, column in itertools.product(range(2), repeat=2):
        instruction(b, "tdpbf16ps", 2 * row + column, _A + row, _B + column)


def products(a: Pointer, panel: Pointer, b_pitch: Value, depth: Value) -> Pointer:
    """The sums for a packed `a` and one panel, row by row."""
    b, whole = a.builder, depth & -SIDE
    (a_pitch,) = b.unify(pitch_for(depth))
    for matrix in range(4):
        instruction(b, "tilezero", matrix)
    for k in b.range(0, whole, SIDE, "matrices"):
        _step(a + k, a_pitch, panel + k * b_pitch, b_pitch)
    with b.when(whole < depth):  # What follows the panel may be anything, even NaN.
        rest = Pointer(b.stack(Type(I32.element, SIDE), ROWS), panel.dtype)
        for k in b.range(0, SIDE, hint="rest"):
            source, is_inside = panel + (whole + k).at_most(depth - 1) * b_pitch, whole + k < depth
            for half in (0, SIDE):
                words = is_inside.select((source + half).load(SIDE), 0)
                (rest + (k * COLUMNS + half)).store(words, SIDE)
        _step(a + whole, a_pitch, rest, b.constant(COLUMNS))
    sums = Pointer(b.stack(Type("float", SIDE), 2 * ROWS), float32)
    for row, column in itertools.product(range(2), repeat=2):
        corner = sums + (row * COLUMNS + column) * SIDE
        instruction(b, "tilestored64", 2 * row + column, corner.address, b.constant(COLUMNS * 4))
    return sums
