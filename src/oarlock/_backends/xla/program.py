"""A graph as one XLA executable."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import jax
import numpy as np

from ..._compiler.simplify import without_dead_code, without_repeats
from ..._core.errors import add_note
from ..._ir.graph import Graph
from ..._ir.timing import Work, work_of_calls
from . import client
from .lowering import Checks, Target, evaluate, lowering_for

# Otherwise XLA skips a rounding to 16 bits that is widened again, and an overflow goes unseen.
_OPTIONS: dict[str, str | bool] = {"xla_allow_excess_precision": False}
_CPU_OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}  # It would undo `apart`.
_DETERMINISTIC = {"xla_gpu_deterministic_ops": True}

_numbers = itertools.count(1)


def _options(target: Target) -> dict[str, str | bool]:
    if target.platform == "cpu":
        return _OPTIONS | _CPU_OPTIONS
    is_asked = target.platform == "gpu" and target.numerics.is_deterministic
    return _OPTIONS | _DETERMINISTIC if is_asked else _OPTIONS


class _Pack:
    """Small operands of one dtype, which travel together, and stay while they do not change."""

    def __init__(self, handle: Any) -> None:
        self.positions: list[int] = []
        self._handle, self._bytes, self._buffer = handle, b"", None

    def of(self, operands: Sequence[Any]) -> Any:
        content = b"".join([operands[position].tobytes() for position in self.positions])
        is_new = content != self._bytes
        if is_new or self._buffer is None:
            values = np.frombuffer(content, operands[self.positions[0]].dtype)
            self._bytes = content
            self._buffer = None if is_new else jax.device_put(values, self._handle)
        return values if is_new else self._buffer


class Program:
    """Takes an operand for each input, and gives a buffer for each write, in the order of the
    inputs, and then for each output. In that order, jax pairs a donated buffer with its own write.

    The operands at the positions `small` are NumPy arrays. The buffers of the written inputs are
    donated. With `may_check`, the program tests indices and labels itself. If it has any, it
    `is_checked`: its last result is a verdict, and it writes nothing unless that is good.
    """

    def __init__(
        self, graph: Graph, small: Collection[int], handle: Any, target: Target, may_check: bool
    ) -> None:
        self.graph = graph = without_dead_code(without_repeats(graph))
        graph.writes = {
            value: graph.writes[value] for value in graph.inputs if value in graph.writes
        }
        self.number, self.has_run = next(_numbers), False
        self.is_checked = may_check and any(call.primitive.screen for call in graph.calls)
        self.donated: list[int] = []
        self._kept: list[int] = []
        self._packs: dict[np.dtype, _Pack] = collections.defaultdict(lambda: _Pack(handle))
        for position, value in enumerate(graph.inputs):
            if position in small:
                self._packs[graph.specs[value].dtype._numpy].positions.append(position)
            else:
                (self.donated if value in graph.writes else self._kept).append(position)
        self._direct, self._sharding = self.donated + self._kept, client.sharding_on(handle)
        self._compiled = self._compile(target)
        results = [
            graph.specs[value] for value in (*graph.writes, *graph.kept[: len(graph.outputs)])
        ]
        sizes = [math.prod(spec.shape) * spec.dtype.itemsize for spec in results]
        self.smallest = sizes.index(min(sizes)) if sizes else 0  # Which of the results is.
        analysis = self._compiled.memory_analysis()
        self.scratch_bytes: int = analysis.temp_size_in_bytes if analysis else 0
        self.extra_bytes = self.scratch_bytes + sum(sizes[len(self.donated) :])

    def _compile(self, target: Target) -> Any:
        try:
            with client.tracing():
                return self.lowered(target).compile(_options(target))
        except Exception as error:
            names = {call.primitive.name for call in self.graph.calls}
            if not target.has_cudnn_attention or names.isdisjoint(("attention", "attention_grad")):
                raise
            compiled = self._compile(target._replace(has_cudnn_attention=False))
            warnings.warn(f"Attention runs without cuDNN, which says: {error}", stacklevel=2)
            return compiled

    def lowered(self, target: Target, *platforms: str) -> Any:
        """For its own device, or for `platforms` of jax's, which need not be present."""
        specs = [self.graph.specs[value] for value in self.graph.inputs]
        types = [(specs[i].shape, specs[i].dtype._numpy) for i in self._direct]
        for dtype, pack in self._packs.items():
            types.append(((sum(math.prod(specs[i].shape) for i in pack.positions),), dtype))
        types += [((3,), np.dtype(np.int64))] * self.is_checked
        function = jax.jit(
            lambda *arguments: self._trace(*arguments),  # A new one, as jax caches by identity.
            donate_argnums=tuple(range(len(self.donated))),
            out_shardings=self._sharding,
        )
        with client.tracing(), lowering_for(target):
            arguments = (jax.ShapeDtypeStruct(*each, sharding=self._sharding) for each in types)
            return function.trace(*arguments).lower(lowering_platforms=platforms or None)

    def _trace(self, *arguments: Any) -> list[Any]:
        graph = self.graph
        inputs = dict(zip(self._direct, arguments))
        for values, pack in zip(arguments[len(self._direct) :], self._packs.values()):
            start = 0
            for position in pack.positions:
                shape = graph.specs[graph.inputs[position]].shape
                end = start + math.prod(shape)
                inputs[position], start = jax.lax.slice(values, [start], [end]).reshape(shape), end
        checks = Checks(arguments[-1], self.number) if self.is_checked else Checks()
        results = evaluate(graph, [inputs[i] for i in range(len(inputs))], checks)
        self._errors = checks.errors
        return results + [checks.verdict] * self.is_checked

    def __call__(self, operands: Sequence[Any], verdict: Any) -> list[Any]:
        arguments = [operands[position] for position in self._direct]
        with client.wide_types():
            for pack in self._packs.values():
                arguments.append(pack.of(operands))
            if self.is_checked:
                arguments.append(verdict)
            return self._compiled(*arguments)

    def error(self, check: int, culprit: int) -> Exception:
        """What a verdict that names this program stands for."""
        error = self._errors[check](culprit)
        add_note(error, "An earlier call of compiled code found this. No weight has changed since.")
        return error

    @functools.cached_property
    def work(self) -> Work:
        calls = self.graph.calls
        return work_of_calls(self.graph, calls, f"XLA program of {len(calls)} primitives")

    def describe(self) -> list[str]:
        counts = collections.Counter(c.primitive.name for c in self.graph.calls if not c.is_view)
        return [
            f"one XLA program of {len(self.graph.calls)} primitives, with "
            f"{len(self.donated)} buffers donated and {self.scratch_bytes:,} bytes of scratch",
            ", ".join(f"{count} {name}" for name, count in counts.most_common()),
        ]
