"""Einstein summation, lowered to views, sums and matrix products."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from .._core.dims import same_shape, surely
from .._core.errors import DTypeError, ShapeError
from .._core.shapes import broadcast_shapes, describe, estimated
from .._core.tensor import Tensor
from .._primitives.elementwise import equal, keep, multiply
from .._primitives.matmul import matmul
from .._primitives.movement import broadcast, copy, diagonal, iota, transpose
from .._primitives.reduction import reduce_sum
from .arguments import tensor_argument
from .operands import reshaped

# A letter, or for an axis under an ellipsis its distance from the ellipsis's end, such as "-1".
Labels: TypeAlias = tuple[str, ...]

_SUBSCRIPT = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: Labels

    def arranged(self, labels: Labels) -> Tensor:
        axes = tuple(map(self.labels.index, labels))
        return self.tensor if labels == self.labels else transpose(self.tensor, axes=axes)

    def without(self, dropped: Iterable[str]) -> _Term:
        """This term, summed over the axes with the labels `dropped`."""
        x, axes = self.tensor, tuple(sorted(map(self.labels.index, dropped)))
        if not axes:
            return self
        if not all(surely(x._shape[axis] == 1) for axis in axes):
            x = reduce_sum(x, axes=axes)
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        x = reshaped(x, [x._shape[axis] for axis in kept])
        return _Term(x, tuple(self.labels[axis] for axis in kept))


def _split(subscript: str) -> tuple[str, bool, str]:
    match = _SUBSCRIPT.fullmatch(subscript)
    if match is None:
        raise ShapeError(f"{subscript!r} must be letters with at most one ellipsis")
    return match[1], bool(match[2]), match[3]


def _unnamed(count: int) -> Labels:
    return tuple(map(str, range(-count, 0)))


@functools.lru_cache(maxsize=256)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of the operands and of the result."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    subscripts = left.split(",")
    if len(subscripts) != len(ranks):
        raise ShapeError(f"the equation takes {len(subscripts)} operands")
    inputs, widest = [], 0
    for subscript, rank in zip(subscripts, ranks):
        before, dots, after = _split(subscript)
        spare = rank - len(before) - len(after)
        if spare < 0 or (spare and not dots):
            raise ShapeError(f"{subscript!r} does not describe a tensor of {rank} axes")
        inputs.append((*before, *_unnamed(spare), *after))
        widest = max(widest, spare)
    if not arrow:
        lone = [letter for letter in left if letter.isalpha() and left.count(letter) == 1]
        return tuple(inputs), (*_unnamed(widest), *sorted(lone, key=lambda c: (c.lower(), c)))
    before, dots, after = _split(right)
    for letter in before + after:
        if letter not in left:
            raise ShapeError(f"the result's label {letter!r} must label an operand")
    return tuple(inputs), (*before, *_unnamed(widest if dots else 0), *after)


def _take_diagonals(term: _Term) -> _Term:
    """`term` with each label once."""
    x, labels = term
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            if x._shape[first] != x._shape[second]:
                raise ShapeError(f"the axes that one operand labels {label!r} must have one size")
            others = [axis for axis in range(x.ndim) if axis not in (first, second)]
            x = diagonal(transpose(x, axes=(*others, first, second)))
            labels = (*(labels[axis] for axis in others), label)
    return _Term(x, labels)


def _label_sizes(terms: Sequence[_Term]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x._shape):
            if surely((known := sizes.setdefault(label, size)) == size):
                continue
            if not (size == known) | (size == 1) | (known == 1):
                place = f"label {label!r}" if label.isalpha() else "the ellipsis"
                raise ShapeError(f"the sizes {sizes[label]} and {size} for {place} must broadcast")
            (sizes[label],) = broadcast_shapes((known,), (size,))
    return sizes


def _at_sizes(term: _Term, sizes: dict[str, int]) -> _Term:
    """`term` with one size for each label. An axis that surely broadcasts is dropped."""
    pairs = zip(term.labels, term.tensor._shape)
    odd = {label: size for label, size in pairs if not surely(size == sizes[label])}
    if not odd:
        return term
    x, labels = term.without(label for label, size in odd.items() if surely(size == 1))
    shape = tuple(sizes[label] for label in labels)
    return _Term(x if same_shape(x._shape, shape) else broadcast(x, shape=shape), labels)


def _matrices(
    term: _Term, batch: Labels, rows: Labels, columns: Labels, sizes: dict[str, int]
) -> tuple[Tensor, bool]:
    """`term` as a stack of matrices, and whether they are transposed, which can spare a copy."""
    flipped = bool(rows and columns) and term.labels.index(rows[0]) > term.labels.index(columns[0])
    groups = (columns, rows) if flipped else (rows, columns)
    merged = [math.prod(sizes[label] for label in group) for group in groups]
    x = term.arranged(batch + groups[0] + groups[1])
    return reshaped(x, [*x._shape[: len(batch)], *merged]), flipped


def _contract(a: _Term, b: _Term, needed: Labels, sizes: dict[str, int]) -> _Term:
    """The product of two terms, summed over their shared labels that are not `needed`."""
    batch = tuple(label for label in needed if label in a.labels and label in b.labels)
    inner = tuple(label for label in a.labels if label not in needed)
    rows = tuple(label for label in a.labels if label not in b.labels)
    columns = tuple(label for label in b.labels if label not in a.labels)
    if rows and columns and needed.index(rows[0]) > needed.index(columns[0]):
        return _contract(b, a, needed, sizes)  # The result is then closer to its final order.
    labels = batch + rows + columns
    if inner and (rows or columns):
        x, transpose_x = _matrices(a, batch, rows, inner, sizes)
        y, transpose_y = _matrices(b, batch, inner, columns, sizes)
        product = matmul(x, y, transpose_x=transpose_x, transpose_y=transpose_y)
        return _Term(reshaped(product, [sizes[label] for label in labels]), labels)
    labels += inner
    return _Term(multiply(_aligned(a, labels), _aligned(b, labels)), labels).without(inner)


def _aligned(term: _Term, labels: Labels) -> Tensor:
    """`term` with one axis for each of `labels`. Those it lacks, and repeats, have size 1."""
    own = tuple(label for label in dict.fromkeys(labels) if label in term.labels)
    x = term.arranged(own)
    unplaced = dict(zip(own, x._shape))
    return reshaped(x, [unplaced.pop(label, 1) for label in labels])


def _spread_diagonals(term: _Term, labels: Labels, sizes: dict[str, int]) -> Tensor:
    """`term` with the axes `labels`: zero wherever two axes with one label differ in position."""
    shape = tuple(sizes[label] for label in labels)

    def positions(axis: int) -> Tensor:
        return reshaped(iota(size=shape[axis]), [shape[axis], *[1] * (len(shape) - 1 - axis)])

    x = broadcast(_aligned(term, labels), shape=shape)
    for axis, label in enumerate(labels):
        if labels.index(label) != axis:
            x = keep(equal(positions(labels.index(label)), positions(axis)), x)
    return x


def _needed(result: Labels, terms: Sequence[_Term], *skipped: int) -> Labels:
    """The labels of the result and of all but the `skipped` terms."""
    others = [term.labels for i, term in enumerate(terms) if i not in skipped]
    return tuple(dict.fromkeys(itertools.chain(result, *others)))


def _cheapest_pair(terms: list[_Term], result: Labels, sizes: dict[str, int]) -> tuple[int, int]:
    """The two terms whose contraction leaves the fewest elements."""

    def elements(pair: tuple[int, int]) -> int:
        labels = {*terms[pair[0]].labels, *terms[pair[1]].labels}
        return math.prod(estimated(sizes[c]) for c in labels & {*_needed(result, terms, *pair)})

    return min(itertools.combinations(range(len(terms)), 2), key=elements)


def _evaluate(equation: str, operands: Sequence[Tensor]) -> Tensor:
    inputs, result = _parse(equation, tuple(x.ndim for x in operands))
    if any(x.dtype is not operands[0].dtype for x in operands):
        raise DTypeError("the operands must have the same dtype")
    terms = [_take_diagonals(_Term(x, labels)) for x, labels in zip(operands, inputs)]
    sizes = _label_sizes(terms)
    terms = [_at_sizes(term, sizes) for term in terms]
    for i, term in enumerate(terms):
        terms[i] = term.without({*term.labels} - {*_needed(result, terms, i)})
    while len(terms) > 1:
        i, j = _cheapest_pair(terms, result, sizes) if len(terms) > 2 else (0, 1)
        terms[i] = _contract(terms[i], terms[j], _needed(result, terms, i, j), sizes)
        del terms[j]
    (term,) = terms
    if len(result) > len(term.labels):
        return _spread_diagonals(term, result, sizes)
    is_final = term.labels == result and term.tensor._storage is not operands[0]._storage
    return term.tensor if is_final else copy(term.arranged(result))


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """The product of `operands`, summed over the labels that the result does not have.

    In an equation such as "...ij,...jk->...ik", letters label axes and an ellipsis stands for the
    rest. Without an arrow, the result has the ellipsis and then the letters used once, in order.
    """
    tensors = [tensor_argument("einsum", x) for x in operands]
    try:
        return _evaluate(equation, tensors)
    except (ShapeError, DTypeError) as error:
        found = describe(*(x._spec for x in operands)) or "no operands"
        raise type(error)(f"einsum {equation!r}: {error}, but got {found}.") from None
