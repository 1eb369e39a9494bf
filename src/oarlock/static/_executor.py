"""Running programs. From its second run with the same shapes, a program is compiled."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._compiler.journal import Journal
from .._compiler.replay import Replayer
from .._compiler.trees import leaves_of
from .._core.devices import manager, placed
from .._core.errors import ShapeError
from .._core.state import hooked, recording
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from .._ops.places import CPUPlace, CUDAPlace, as_device
from .._ops.sampling import seed
from ._program import Frame, Program, Step, Variable, default_main_program, filled
from ._scope import Scope, global_scope, scope_guard


class BuildStrategy(types.SimpleNamespace):
    """Hints for Paddle's own passes. It keeps whatever is set."""


class CompiledProgram:
    """The same as its program, since every program is compiled."""

    def __init__(self, program_or_graph: Program, build_strategy: Any = None) -> None:
        self._program = program_or_graph


def _fed(variable: Variable, given: Any) -> Tensor:
    is_untyped = not isinstance(given, (Tensor, np.ndarray, np.generic))
    x = (
        given
        if isinstance(given, Tensor)
        else to_tensor(given, variable.dtype if is_untyped else None)
    )
    if x.dtype is not variable.dtype:
        raise ValueError(
            f"The input {variable.name!r} must be {variable.dtype._label}, but it is "
            f"{x.dtype._label}."
        )
    wanted = variable._shape
    x = x.reshape(wanted) if {wanted, x._shape} == {(), (1,)} else x
    if x.ndim != len(wanted) or any(size not in (-1, n) for size, n in zip(wanted, x._shape)):
        raise ShapeError(
            f"The input {variable.name!r} must be like {list(wanted)}, but has shape "
            f"{list(x._shape)}."
        )
    return placed(x.detach())


def runnable(
    program: Program, steps: Sequence[Step], inputs: Sequence[Variable], wanted: Sequence[Tensor]
) -> list[Step]:
    """Those of `steps` that have their operands. Nothing that is wanted or changed may lack any."""
    known, kept = {*map(id, inputs)}, []
    lacking = [name for name, x in program.feeds.items() if id(x) not in known]
    problem = (
        f"The program needs a feed for one of {lacking}" if lacking else "A variable is foreign"
    )
    for step in steps:
        if step.reads <= known:
            known |= step.changes
            kept.append(step)
        elif any(type(x) is not Variable or id(x) in known for x in step.writes):
            raise ValueError(f"{problem}, for its step {step.type}.")
    for x in wanted:
        if type(x) is Variable and id(x) not in known:
            raise ValueError(f"{problem}, or {x.name} is not one of its variables.")
    return kept


def evaluate(
    steps: Sequence[Step], inputs: Sequence[Variable], wanted: Sequence[Tensor], given: Any
) -> list[Tensor]:
    frame: Frame = {}
    for variable, x in zip(inputs, given, strict=True):
        variable.bind(x.clone(), frame)  # A step may write into it.
    last_uses = {key: step for step in steps for key in step.reads | step.changes}
    for key in map(id, wanted):
        last_uses.pop(key, None)
    for step in steps:
        step.run(frame)
        for key in step.reads | step.changes:
            if last_uses.get(key) is step:
                frame.pop(key, None)
    return [x.detach() for x in filled(list(wanted), frame)]


def _replayer(
    program: Program, inputs: list[Variable], wanted: list[Tensor], prunes: bool
) -> Replayer:
    key = (program.version, prunes, len(inputs), *map(id, [*inputs, *wanted]))
    if key not in program.compiled:
        steps = program.steps_for(wanted) if prunes else program.global_block().ops
        steps = runnable(program, steps, inputs, wanted)
        differentiates = any(step.type == "gradients" for step in steps)

        def function(_: None, given: list[Tensor]) -> list[Any]:
            with recording(differentiates):
                return evaluate(steps, inputs, wanted, given)

        program.compiled = {k: v for k, v in program.compiled.items() if k[0] == program.version}
        program.compiled[key] = Replayer(function, "a static program", Journal())
    return program.compiled[key]


class Executor:
    def __init__(self, place: Any = None) -> None:
        self.place, self._device = place, as_device("Executor", place)

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run all of `program` that has its inputs, and return the values of `fetch_list`."""
        program = getattr(program, "_program", program) or default_main_program()
        if not isinstance(program, Program):
            raise TypeError(f"Executor.run: expected a Program, but got {program!r}.")
        (feed,) = feed if isinstance(feed, (list, tuple)) else [feed or {}]  # One for each place.
        if not isinstance(feed, Mapping):
            raise TypeError(f"Executor.run: feed must be a dict, but it is {type(feed).__name__}.")
        wanted = [
            _fetched(program, each) for each in leaves_of([] if fetch_list is None else fetch_list)
        ]
        inputs = [x for name, x in program.feeds.items() if name in feed]
        choosing = functools.partial(manager().choosing, self._device)
        with hooked(None), scope_guard(scope or global_scope()), choosing():
            if program.random_seed and not program.compiled:
                seed(program.random_seed)
            for start in program.starts:
                start()
            global_scope().take(program)
            given = [_fed(x, feed[x.name]) for x in inputs]
            results = _replayer(program, inputs, wanted, use_prune)(None, given)
            return [y.numpy() if return_numpy else y.clone() for y in results]

    def close(self) -> None:
        """It holds nothing."""


def _fetched(program: Program, item: Any) -> Tensor:
    if isinstance(item, str):
        return program.global_block().var(item)
    if not isinstance(item, Tensor):
        raise TypeError(f"Executor.run: fetch_list takes variables or names, but has {item!r}.")
    return item


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """The CPU, `device_count` times. The default is the variable CPU_NUM, or else 1."""
    count = int(os.environ.get("CPU_NUM", "1")) if device_count is None else device_count
    return [CPUPlace()] * count


def cuda_places(device_ids: int | Sequence[int] | None = None) -> list[CUDAPlace]:
    """By default those in the variable FLAGS_selected_gpus, or else all."""
    if device_ids is None:
        selected = os.environ.get("FLAGS_selected_gpus", "")  # noqa: SIM112
        every = range(max(len(manager().available("gpu")), 1))  # With none, CUDAPlace says why.
        device_ids = list(map(int, selected.split(","))) if selected else every
    return list(map(CUDAPlace, [device_ids] if isinstance(device_ids, int) else device_ids))
