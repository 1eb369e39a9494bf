"""A graph as one XLA executable."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import jax
import numpy as np

from ..._compiler.simplify import without_dead_code, without_repeats
from ..._ir.graph import Graph
from ..._ir.timing import Work, work_of_calls
from . import client
from .lowering import Checks, evaluate

# Otherwise XLA skips a rounding to 16 bits that is widened again, and an overflow goes unseen.
_OPTIONS: dict[str, str | bool] = {"xla_allow_excess_precision": False}
_CPU_OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}  # It would undo `apart`.


class Program:
    """Takes an operand for each input, and gives a buffer for each write, in the order of the
    inputs, and then for each output. In that order, jax pairs a donated buffer with its own write.

    The operands at the positions `small` are NumPy arrays. They travel together, one transfer for
    each dtype. The buffers of the written inputs are donated. If `is_checked`, the program tests
    indices and labels itself, and leaves the written inputs' values as they were if one is bad.
    """

    def __init__(self, graph: Graph, small: Collection[int], handle: Any, is_checked: bool) -> None:
        self.graph = graph = without_dead_code(without_repeats(graph))
        graph.writes = {
            value: graph.writes[value] for value in graph.inputs if value in graph.writes
        }
        self._checks = Checks(is_checked)
        self._packs: dict[np.dtype, list[int]] = collections.defaultdict(list)
        self._donated: list[int] = []
        self._kept: list[int] = []
        for position, value in enumerate(graph.inputs):
            if position in small:
                self._packs[graph.specs[value].dtype._numpy].append(position)
            else:
                (self._donated if value in graph.writes else self._kept).append(position)
        sharding = client.sharding_on(handle)
        specs = [graph.specs[value] for value in graph.inputs]

        def described(shape: Sequence[int], dtype: np.dtype) -> Any:
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        with client.tracing():
            arguments = [
                *(described(specs[i].shape, specs[i].dtype._numpy) for i in self._donated),
                *(described(specs[i].shape, specs[i].dtype._numpy) for i in self._kept),
                *(
                    described([sum(math.prod(specs[i].shape) for i in positions)], dtype)
                    for dtype, positions in self._packs.items()
                ),
            ]
            donated = tuple(range(len(self._donated)))
            function = jax.jit(self._trace, donate_argnums=donated, out_shardings=sharding)
            options = _OPTIONS | _CPU_OPTIONS if handle.platform == "cpu" else _OPTIONS
            self._compiled = function.lower(*arguments).compile(options)
        self._direct = self._donated + self._kept
        results = [*graph.writes, *(output.value for output in graph.outputs)]
        sizes = [math.prod(graph.specs[value].shape) for value in results]
        self.smallest = sizes.index(min(sizes)) if sizes else 0  # Which of the results is.
        analysis = self._compiled.memory_analysis()
        self.scratch_bytes: int = analysis.temp_size_in_bytes if analysis else 0

    def _trace(self, *arguments: Any) -> list[Any]:
        graph, count = self.graph, len(self._donated) + len(self._kept)
        inputs = dict(zip(self._donated + self._kept, arguments))
        for pack, positions in zip(arguments[count:], self._packs.values()):
            start = 0
            for position in positions:
                shape = graph.specs[graph.inputs[position]].shape
                end = start + math.prod(shape)
                inputs[position], start = jax.lax.slice(pack, [start], [end]).reshape(shape), end
        results = evaluate(graph, [inputs[i] for i in range(len(inputs))], self._checks)
        return results + self._checks.verdict()

    def __call__(self, operands: Sequence[Any]) -> tuple[list[Any], Exception | None]:
        """The buffers, and the error that a check found."""
        arguments = list(map(operands.__getitem__, self._direct))
        for positions in self._packs.values():
            arguments.append(np.concatenate(list(map(operands.__getitem__, positions)), axis=None))
        with client.wide_types():
            results = self._compiled(*arguments)
        return results, self._checks.error(results.pop()) if self._checks.errors else None

    @functools.cached_property
    def work(self) -> Work:
        calls = self.graph.calls
        return work_of_calls(self.graph, calls, f"XLA program of {len(calls)} primitives")

    def describe(self) -> list[str]:
        counts = collections.Counter(c.primitive.name for c in self.graph.calls if not c.is_view)
        return [
            f"one XLA program of {len(self.graph.calls)} primitives, with "
            f"{len(self._donated)} buffers donated and {self.scratch_bytes:,} bytes of scratch",
            ", ".join(f"{count} {name}" for name, count in counts.most_common()),
        ]
