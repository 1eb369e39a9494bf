"""Timing a predictor's compiled kernels, and adding them up by the layer that each came from."""

from __future__ import annotations

import collections
import itertools
import re
import statistics
import time
from typing import NamedTuple

from .._ir import timing
from .._ir.program import Operation, Program, walk
from ..inference import Predictor

_NO_LAYER = "(other)"
_LONGEST_CHAIN = 64  # Operations that are searched, with those that make their constants.
_WEIGHT_ENDING = re.compile(r"\.(\w_\d+|weight|bias)\w*$")  # As in `conv2d_3.w_0`.


class Row(NamedTuple):
    layer: str
    nanoseconds: float  # The median of the runs.
    flops: int
    work: str  # The kind of kernel that takes longest.


class Times(NamedTuple):
    first: int  # Nanoseconds.
    median: float
    rows: list[Row]  # In the order in which they ran.


def _scope(operation: Operation) -> str:
    scope = operation.attributes.get("struct_name") or operation.attributes.get("op_namescope")
    return scope.strip("/") if isinstance(scope, str) else ""


def _layers(program: Program) -> dict[int, str]:
    """By value: its operation's scope, or the layer of a weight in it, or that of an operand."""
    owners = {
        value: _WEIGHT_ENDING.sub("", weight.name)
        for value, weight in program.weights.items()
        if _WEIGHT_ENDING.search(weight.name)
    }
    layers, ages, varying = dict[int, str](), dict[int, int](), set[int]()
    for age, operation in enumerate(walk(program.operations)):
        name, operands, results, _, blocks = operation
        owner = next((owners[value] for value in operands if value in owners), "")
        if name == "data" or blocks or not varying.isdisjoint(operands):
            varying.update(results, *(block.arguments for block in blocks))
        elif owner:  # Such as a bias that is reshaped.
            owners.update(dict.fromkeys(results, owner))
        latest = max(varying.intersection(operands), key=lambda v: ages.get(v, -1), default=0)
        layers.update(dict.fromkeys(results, _scope(operation) or owner or layers.get(latest, "")))
        ages.update(dict.fromkeys(results, age))
    return layers


def _folded_layers(program: Program, folded: Program) -> dict[int, str]:
    """An operation that stands for a chain, such as a convolution and its norm, is the first's."""
    layers = _layers(program)
    makers = {value: each for each in walk(program.operations) for value in each.results}
    for operation in walk(folded.operations):
        chain = [makers[value] for value in operation.results[:1] if value in makers]
        for link in itertools.islice(chain, _LONGEST_CHAIN):  # It grows, towards the inputs.
            if link.operands[:1] == operation.operands[:1]:
                layers[operation.results[0]] = layers[link.results[0]]
                break
            chain += [makers[value] for value in link.operands if value in makers]
    return layers


def _elapsed(predictor: Predictor) -> int:
    start = time.perf_counter_ns()
    predictor.run()
    return time.perf_counter_ns() - start


def _rows(predictor: Predictor, runs: int, depth: int) -> list[Row]:
    records: list[list[timing.Span]] = [[] for _ in range(runs + 1)]  # The first plans again.
    outer = timing.sink
    try:
        for record in records:
            timing.sink = record.append
            predictor.run()
    finally:
        timing.sink = outer
    spent = collections.defaultdict[str, list[int]](lambda: [0] * runs)
    kinds = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    flops = collections.Counter[str]()
    for run, record in enumerate(records[1:]):
        for work, start, end, *_ in record:
            layer = "/".join((work.layer or _NO_LAYER).split("/")[: depth or None])
            spent[layer][run] += end - start
            kinds[layer][work.name.partition(" + ")[0]] += end - start
            flops[layer] += work.flops
    return [
        Row(layer, statistics.median(times), flops[layer] // runs, kinds[layer].most_common()[0][0])
        for layer, times in spent.items()
    ]


def measured(predictor: Predictor, runs: int, depth: int) -> Times:
    """For a new predictor that has its inputs. Scopes are cut to `depth` levels, unless it is 0."""
    predictor._server.layers = _folded_layers(predictor._model.program, predictor._server.program)
    first, *others = (_elapsed(predictor) for _ in range(runs + 1))
    return Times(first, statistics.median(others), _rows(predictor, runs, depth))
