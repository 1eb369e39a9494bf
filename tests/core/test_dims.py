"""The algebra of open sizes agrees with Python's integers."""

import contextlib
import itertools
import math
import operator
import random

import pytest

from oarlock._core.dims import OPEN_TYPES, Condition, Dim, chosen, larger, negated, smaller
from oarlock._core.spans import as_range, sliced, span
from oarlock._exchange.export.facts import Facts
from oarlock._ir.binding import GuardedSizes, binder

SEEDS = range(200)
POINTS = list(itertools.product([0, 1, 2, 3, 4, 7, 12], repeat=2))
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod] * 2
ARITHMETIC += [smaller, larger, smaller, larger, operator.and_, operator.xor]
UNARY = [abs, operator.neg, operator.invert, lambda n: n**2, lambda n: n >> 1, lambda n: n << 2]
UNARY += [lambda n: math.trunc(n * 0.3), lambda n: round(n / 2), lambda n: math.ceil(n / 3)]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def applied(function, *parts):
    return lambda sizes: function(*(part(sizes) for part in parts))


def number(rng, depth=3):
    """A function of two sizes, which may be open."""
    if not depth or rng.random() < 0.2:
        constant = rng.randint(-4, 6)
        return rng.choice([operator.itemgetter(0), operator.itemgetter(1), lambda _: constant])
    a, b, kind = number(rng, depth - 1), number(rng, rng.randrange(depth)), rng.random()
    if kind < 0.75:
        return applied(rng.choice(ARITHMETIC), a, b)
    if kind < 0.9:
        return applied(rng.choice(UNARY), a)
    test = condition(rng, depth - 1)
    return applied(chosen, test, a, b) if kind < 0.96 else applied(operator.add, test, a)


def condition(rng, depth=2):
    kind = rng.random()
    if kind < 0.75 or not depth:
        return applied(rng.choice(COMPARISONS), number(rng, depth), number(rng, min(depth, 1)))
    parts = condition(rng, depth - 1), condition(rng, depth - 1)
    if kind < 0.85:
        return applied(negated, parts[0])
    return applied(rng.choice([operator.and_, operator.or_]), *parts)


def at(value, point):
    """`value`, where the first unknowns are the numbers of `point`."""
    if type(value) not in OPEN_TYPES:
        return value
    if type(value) is Dim and not value.is_atom:
        terms = value.terms.items()
        return sum(math.prod([at(x, point) for x in value.atoms(m)], start=n) for m, n in terms)
    if value.function is None:
        return point[value.index]
    return value.function(*(at(operand, point) for operand in value.operands))


def defined(function, points=POINTS):
    """Each point at which Python has a value for `function`, with that value."""
    for point in points:
        try:
            value = function(point)
        except ZeroDivisionError:
            continue
        yield point, value


def test_expressions_equal_pythons_and_keep_within_their_bounds():
    for seed in SEEDS:
        rng, facts = random.Random(seed), Facts()
        sizes = facts.unknown(), facts.unknown()
        function = rng.choice([number, number, condition])(rng)
        for point, expected in defined(function):
            found = function(sizes)
            assert at(found, point) == expected, (seed, point, found)
            assert type(found) is not Dim or found.low <= expected <= found.high, (seed, found)


def test_facts_never_contradict_sizes_that_satisfy_them():
    decided = 0
    for seed in SEEDS:
        rng, facts, points = random.Random(seed), Facts(), POINTS
        sizes = facts.unknown(), facts.unknown()
        for _ in range(4):
            function = condition(rng)
            if not (values := dict(defined(function, points))):
                continue
            question = function(sizes)
            if (truth := facts.truth(question)) is not None:
                assert {*values.values()} == {truth}, (seed, question)
                decided += type(question) is Condition
            answer = rng.choice([*values.values()])
            facts.assume(question if answer else negated(question))
            points = [point for point, value in values.items() if value == answer]
            for point, expected in defined(other := number(rng, 2), points[:3]):
                assert at(facts.simplified(other(sizes)), point) == expected, (seed, point)
    assert decided > len(SEEDS) / 20


@pytest.mark.parametrize("step", [1, 2, 3, -1, -2])
def test_slices_and_spans_equal_ranges(step):
    facts = Facts()
    size, first, last = facts.unknown(), facts.unknown(-math.inf), facts.unknown(-math.inf)
    ends = [-6, -3, -1, 0, 1, 2, 6]

    def numbers(part, point):
        return [*as_range(type(part)(*(at(each, point) for each in part)))]

    for start, stop in itertools.product([None, first, -2, 1], [None, last, -1, 3]):
        part = sliced(size, slice(start, stop, step))
        for point in itertools.product([0, 1, 4], ends if start is first else [0], ends):
            expected = range(point[0])[at(start, point) : at(stop, point) : step]
            assert numbers(part, point) == [*expected]
    for point in itertools.product([0], ends, ends):
        assert numbers(span(first, last, step), point) == [*range(*point[1:], step)]


def test_a_binder_gives_the_numbers_or_nothing():
    bound = refused = 0
    for seed in SEEDS:
        rng, sizes = random.Random(seed), GuardedSizes()
        test, yes, no, example = condition(rng), number(rng), number(rng), rng.choice(POINTS)

        def work(point, test=test, yes=yes, no=no):
            return [(yes if test(point) else no)(point), (point[0], 1)]

        with contextlib.suppress(ZeroDivisionError):
            work(example)
            bind = binder(sizes, work([sizes.input(n, 0, 4096) for n in example]))
            assert bind(*example) == work(example), seed
            for point, expected in defined(work):
                found = bind(*point)
                assert found in (None, expected), (seed, point)
                bound, refused = bound + (found is not None), refused + (found is None)
    assert bound > refused > 0


def test_the_text_of_a_size_stays_short_however_deeply_its_parts_are_shared():
    size = GuardedSizes().input(50, 2, 4096)
    assert repr(size // 2 + 1) in ("floordiv(n0, 2) + 1", "1 + floordiv(n0, 2)")
    for _ in range(60):
        size = (size + -size % 7 + 1) // 2 + size % 3
    assert len(repr(size)) < 1000
