"""Counter-based random numbers: an element depends on the seed, the draw's number and its position.

The generator is Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as
1, 2, 3", 2011). It is applied twice: seed and draw give a key, then key and position give the bits.
"""

from __future__ import annotations

import math
import os
import threading
from typing import Any

import numpy as np

from .._core.dtypes import DType, float32, float64, int64
from .._core.primitive import Primitive
from .._core.repeating import supplied, unrepeatable
from .._core.shapes import Shape, Spec, are_sizes, require
from .._core.tensor import Tensor, literal
from .composite import Formula
from .elementwise import erfinv

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA
_ANY_DRAW = np.zeros(2, np.int64)


def threefry(key: tuple[Any, Any], counter: tuple[Any, Any]) -> tuple[Any, Any]:
    """Two random words, on any 32-bit unsigned values that have `+`, `^`, `|` and shifts."""
    schedule = (*key, key[0] ^ key[1] ^ _PARITY)
    a, b = counter[0] + key[0], counter[1] + key[1]
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = ((b << rotation) | (b >> (32 - rotation))) ^ a
        a, b = a + schedule[group % 3], b + schedule[(group + 1) % 3] + group
    return a, b


def _infer_uniform(draw: Spec, *, shape: Shape, dtype: DType) -> Spec:
    require(draw == Spec((2,), int64), "the state must be two int64 numbers")
    require(are_sizes(shape), f"the sizes in {list(shape)} must not be negative")
    require(dtype in (float32, float64), "the result must be float32 or float64")
    return Spec(shape, dtype)


def _uniform(draw: np.ndarray, *, shape: Shape, dtype: DType) -> np.ndarray:
    def words(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return x.astype(np.uint32), (x >> 32).astype(np.uint32)

    key = threefry(words(draw[:1]), words(draw[1:]))
    high, low = threefry(key, words(np.arange(math.prod(shape), dtype=np.int64)))
    if dtype is float32:
        return ((high >> 8) * 2.0**-24).reshape(shape)
    return (high * 2.0**-32 + (low >> 11) * 2.0**-53).reshape(shape)


def half_step(dtype: DType) -> float:
    """Adding it makes the grid of `2 * uniform - 1` symmetric, and keeps that clear of -1."""
    return 2.0**-53 if dtype is float64 else 2.0**-24


def _to_normal(u: Tensor) -> Tensor:
    return math.sqrt(2) * erfinv(2 * u - 1 + half_step(u.dtype))


uniform = Primitive("uniform", infer=_infer_uniform, reference=_uniform)  # In [0, 1).
to_normal = Formula("to_normal", _to_normal)


def _signed(seed: int) -> int:
    return (seed + 2**63) % 2**64 - 2**63


class Generator:
    """A seed, and the count of draws made since it was set."""

    def __init__(self) -> None:
        self._renew_lock()
        self.set_state(int.from_bytes(os.urandom(8), "big"), 0)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def get_state(self) -> tuple[int, int]:
        unrepeatable("it reads the state of the random generator")
        return self._seed % 2**64, self.draws

    def set_state(self, seed: int, draws: int) -> None:
        unrepeatable("it sets the random seed")
        with self._lock:
            self._seed, self.draws = _signed(seed), draws

    def _next_draw(self) -> np.ndarray:
        with self._lock:
            self.draws += 1
            return np.array([self._seed, self.draws - 1], np.int64)

    def uniform(self, shape: Shape, dtype: DType) -> Tensor:
        """float32 or float64 numbers in [0, 1)."""
        return uniform(supplied(self._next_draw, _ANY_DRAW), shape=shape, dtype=dtype)

    def normal(self, shape: Shape, dtype: DType) -> Tensor:
        """float32 or float64 numbers from the standard normal distribution."""
        return to_normal(self.uniform(shape, dtype))


class Seeded(Generator):
    """The draws of one call that has its own seed. They are constants of a program."""

    def __init__(self, seed: int) -> None:
        self._renew_lock()
        self._seed, self.draws = _signed(seed), 0

    def uniform(self, shape: Shape, dtype: DType) -> Tensor:
        return uniform(literal(self._next_draw()), shape=shape, dtype=dtype)


generator = Generator()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=generator._renew_lock)
