"""Rules for pooling and interpolation. Windows that slide evenly need no gather and no scatter."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...._core.dtypes import MOST_PLAIN_TERMS
from ...._primitives.windows import Taps
from .evaluation import lowers
from .linear import transposed

_NOWHERE = np.int32(2**31 - 1)
_MOST_UNROLLED = 32  # Positions of a window.


class _Slide(NamedTuple):
    """Output `i` covers `size` positions from `i * stride` of the padded axis."""

    size: int
    stride: int
    padding: tuple[int, int]


@functools.lru_cache(maxsize=1024)
def _slide(taps: Taps) -> _Slide | None:
    targets, sources, _, starts = taps.table
    counts = np.diff(starts)
    if not counts.size or not counts.all():
        return None
    firsts, size, fullest = sources[starts[:-1]], int(counts.max()), int(counts.argmax())
    lasts = sources[starts[1:] - 1]
    stride = int(max(np.diff(firsts).max(initial=1), np.diff(lasts).max(initial=1)))
    before = fullest * stride - int(firsts[fullest])
    covered = np.arange(taps.outputs)[:, None] * stride - before + np.arange(size)
    inside = (covered >= 0) & (covered < taps.inputs)
    if before < 0 or not (
        np.array_equal(covered[inside], sources) and np.array_equal(inside.nonzero()[0], targets)
    ):
        return None
    return _Slide(size, stride, (before, max(int(covered[-1, -1]) + 1 - taps.inputs, 0)))


def _slides(taps: Sequence[Taps], most: float = math.inf) -> list[_Slide] | None:
    """One for each axis, with batch and channels, if a window has at `most` so many positions."""
    found = [slide for slide in map(_slide, taps) if slide]
    fits = len(found) == len(taps) and math.prod(slide.size for slide in found) <= most
    return [_Slide(1, 1, (0, 0))] * 2 + found if fits else None


def _reduce(x: Any, identity: float, how: Any, slides: list[_Slide], taps: Sequence[Taps]) -> Any:
    result = lax.reduce_window(x, np.array(identity, x.dtype), how, *zip(*slides))
    return result[(..., *(slice(each.outputs) for each in taps))]


def _shares(taps: Sequence[Taps]) -> Any:
    """The weight of each output's taps, if the windows slide and weigh their taps alike."""
    if not _slides(taps, MOST_PLAIN_TERMS):
        return None
    rows = [each.table.weights[each.table.starts[:-1]] for each in taps]
    if any((row[each.table.targets] != each.table.weights).any() for row, each in zip(rows, taps)):
        return None
    return np.ix_(*(row[:1] if (row == row[0]).all() else row for row in rows))


def _average(x: Any, taps: Sequence[Taps]) -> Any:
    slides = _slides(taps)
    assert slides is not None
    total = _reduce(x, 0, lax.add, slides, taps)
    return functools.reduce(jnp.multiply, [row.astype(x.dtype) for row in _shares(taps)], total)


def _corners(slides: list[_Slide]) -> Iterator[tuple[int, ...]]:
    """The positions within a window."""
    return itertools.product(*(range(slide.size) for slide in slides))


def _places(shape: Sequence[int]) -> Any:
    """The flat place of each position in its channel."""
    return jnp.arange(math.prod(shape[2:]), dtype=np.int32).reshape(1, 1, *shape[2:])


def _sliding_max(x: Any, slides: list[_Slide], taps: Sequence[Taps]) -> tuple[Any, Any]:
    best = _reduce(x, -np.inf, lax.max, slides, taps)
    padding, strides = [(*each.padding, 0) for each in slides], [each.stride for each in slides]
    padded = lax.pad(x, np.array(-np.inf, x.dtype), padding)
    places = lax.pad(_places(x.shape), _NOWHERE, padding)
    first: Any = _NOWHERE
    for corner in _corners(slides):
        ends = [at + (n - 1) * step + 1 for at, n, step in zip(corner, best.shape, strides)]
        values = lax.slice(padded, corner, ends, strides)
        here = lax.slice(places, corner, [1, 1, *ends[2:]], strides)
        wins = (values == best) | (values != values)
        first = jnp.minimum(first, jnp.where(wins, here, _NOWHERE))
    return best, first


def _sliding_unpool(g: Any, places: Any, slides: list[_Slide], shape: Sequence[int]) -> Any:
    """Each position looks at the few windows that cover it, so this is one elementwise loop."""

    def covering(x: Any, turns: tuple[int, ...], filler: Any) -> Any:
        """For each position, the value of the window `turns` before the last that covers it."""
        for axis, (turn, (_, stride, (before, _))) in enumerate(zip(turns, slides)):
            if axis > 1:
                x, padding = jnp.repeat(x, stride, axis), [(0, 0, 0)] * x.ndim
                shift = turn * stride - before
                padding[axis] = (shift, shape[axis] - x.shape[axis] - shift, 0)
                x = lax.pad(x, np.array(filler, x.dtype), padding)
        return x

    own, reaches = _places(shape), (range(-(-each.size // each.stride)) for each in slides)
    return sum(
        jnp.where(covering(places, turns, _NOWHERE) == own, covering(g, turns, 0), 0)
        for turns in itertools.product(*reaches)
    )


def _windows(taps: Taps) -> tuple[np.ndarray, np.ndarray]:
    """For each output, which taps are its own, and where they are. Short rows repeat the last."""
    counts = np.diff(taps.table.starts)[:, None]
    steps = np.arange(max(counts.max(initial=0), 1))
    return steps < counts, np.maximum(
        taps.table.starts[:-1, None] + np.minimum(steps, counts - 1), 0
    )


def _taken(x: Any, sources: np.ndarray, axis: int) -> Any:
    """`x.take(sources, axis)`, without a gather where the windows are regular."""
    shape = (*x.shape[:axis], *sources.shape, *x.shape[axis + 1 :])
    if np.array_equal(sources.ravel(), np.arange(x.shape[axis])):
        return x.reshape(shape)
    if x.shape[axis] == 1:
        return jnp.broadcast_to(jnp.expand_dims(x, axis), shape)
    return jnp.take(x, sources.astype(np.int32), axis, mode="clip")


@lowers("resample")
def _resample(x: Any, *, taps: tuple[Taps, ...]) -> Any:
    is_global = all(each.outputs == 1 for each in taps) or all(each.inputs == 1 for each in taps)
    if not is_global and _shares(taps) is not None:
        return _average(x, taps)
    if not is_global and _shares(back := [each.transposed for each in taps]) is not None:
        shape = (*x.shape[:2], *(each.outputs for each in taps))
        return transposed(functools.partial(_average, taps=back), shape, x)
    for axis, each in enumerate(taps, 2):
        if not each.table.sources.size:
            return jnp.zeros((*x.shape[:2], *(one.outputs for one in taps)), x.dtype)
        is_own, places = _windows(each)
        trailing = (..., *[None] * (x.ndim - 1 - axis))
        terms = (
            _taken(x, each.table.sources[places], axis)
            * each.table.weights[places].astype(x.dtype)[trailing]
        )
        x = (terms if is_own.all() else jnp.where(is_own[trailing], terms, 0)).sum(axis + 1)
    return x


@lowers("max_pool")
def _max_pool(x: Any, *, taps: tuple[Taps, ...]) -> tuple[Any, Any]:
    if slides := _slides(taps, _MOST_UNROLLED):
        return _sliding_max(x, slides, taps)
    places = jnp.broadcast_to(_places(x.shape), x.shape)
    for axis, each in reversed(list(enumerate(taps, 2))):
        sources = each.table.sources[_windows(each)[1]]
        x, places = _taken(x, sources, axis), _taken(places, sources, axis)
        best = x.max(axis + 1, keepdims=True)
        wins = (x == best) | (x != x)
        x, places = best.squeeze(axis + 1), places.min(axis + 1, where=wins, initial=_NOWHERE)
    return x, places


@lowers("max_pool_grad")
def _unpool(g: Any, places: Any, *, taps: tuple[Taps, ...]) -> Any:
    sizes, channels = [each.inputs for each in taps], math.prod(g.shape[:2])
    if slides := _slides(taps, _MOST_UNROLLED):
        return _sliding_unpool(g, places, slides, (*g.shape[:2], *sizes))
    count = math.prod(g.shape[2:])
    index = np.arange(channels)[:, None], places.reshape(channels, count)
    total = jnp.zeros((channels, math.prod(sizes)), g.dtype)
    return (
        total.at[index].add(g.reshape(channels, count), mode="drop").reshape(*g.shape[:2], *sizes)
    )
