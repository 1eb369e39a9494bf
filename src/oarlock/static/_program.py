"""Programs that are built by hand: calls of the API on variables, which are kept to run later."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from .._compiler.trees import leaves_of, mapped
from .._core.dtypes import DTypeLike, as_dtype
from .._core.pending import Pending
from .._core.shapes import Spec
from .._core.state import hooked, recording, state
from .._core.tensor import Size, Storage, Tensor
from .._tracing.input_spec import InputSpec
from ..nn._parameter import Parameter
from ..utils import unique_name
from ._scope import global_scope

Frame = dict[int, Tensor]  # By the ids of variables.


class Variable(Tensor):
    """A tensor of a program. It has a dtype and a shape, with -1 for open sizes, and no values."""

    def __init__(self, typed: Spec | Callable[[], Spec], name: str, tracks: bool = False) -> None:
        self._typed, self._storage, self._edge, self._view = typed, Storage(), None, None
        self._tracks = tracks  # Whether a gradient would reach it.
        self._stops: bool | None = None  # What it has been told.
        self.is_data, self.block = False, default_main_program().global_block()
        vars(self).update(name=name, persistable=False)

    @property
    def _data(self) -> Pending:
        if callable(self._typed):
            self._typed = self._typed()
        return Pending(self._typed, self)

    def force(self, whole: Pending) -> NoReturn:
        raise RuntimeError(
            f"{self.name} belongs to a static program, so it has no values. Fetch it with "
            "Executor.run, or call paddle.disable_static()."
        )

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @property
    def size(self) -> Any:
        return -1 if -1 in self._shape else int(np.prod(self._shape))

    @property
    def stop_gradient(self) -> bool:
        return not self._tracks if self._stops is None else self._stops

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._stops = bool(stop)
        self.block.program.version += 1

    def dim(self) -> int:
        return self.ndim

    ndimension = dim

    def __repr__(self) -> str:
        described = f"shape={list(self._shape)}, dtype={self.dtype._label}"
        return f"Variable({self.name}, {described}, stop_gradient={self.stop_gradient})"

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(repr(self), spec)

    def __hash__(self) -> int:
        return id(self)

    def __deepcopy__(self, memo: Any) -> Variable:
        return self

    def bind(self, value: Tensor, frame: Frame) -> None:
        if self._stops is not None and self._stops != value.stop_gradient:
            value = value.detach()
            value.stop_gradient = self._stops or value.dtype._kind not in ("float", "complex")
        frame[id(self)] = value


def variables_in(value: Any) -> list[Variable]:
    return [leaf for leaf in leaves_of(value) if type(leaf) is Variable]


def filled(value: Any, frame: Frame) -> Any:
    return mapped(lambda leaf: frame[id(leaf)] if type(leaf) is Variable else leaf, value)


@dataclass(eq=False)
class Step:
    """`results = function(*arguments)`. A region's function also gets its blocks, as functions."""

    type: str
    function: Callable[..., Any]
    arguments: tuple[Sequence[Any], dict[str, Any]]
    results: Any = None
    writes: Sequence[Tensor] = ()  # In place.
    blocks: Sequence[Block] = ()
    uses: Sequence[Tensor] = ()  # The parameters and buffers of a layer.
    is_training: bool = False  # A clone for testing leaves it out,
    for_test: Callable[[Step], Step] | None = None  # or has this in its place.
    records: bool = field(default_factory=lambda: state.recording)
    autocast: Any = field(default_factory=lambda: state.autocast)

    def name(self) -> str:
        return f"pd_op.{self.type}"

    @functools.cached_property
    def reads(self) -> set[int]:
        inner = (block.reads() for block in self.blocks)
        return {*map(id, variables_in(self.arguments))}.union(*inner)

    @property
    def changes(self) -> set[int]:
        inner = (step.changes for block in self.blocks for step in block.ops)
        return {*map(id, variables_in(self.results)), *map(id, self.writes)}.union(*inner)

    def run(self, frame: Frame) -> None:
        (args, kwargs), outer = filled(self.arguments, frame), state.autocast
        blocks = [functools.partial(block.run, frame) for block in self.blocks]
        state.autocast = self.autocast or outer
        try:
            with recording(state.recording and self.records):
                values = self.function(*blocks, *args, **kwargs)
        finally:
            state.autocast = outer
        for variable, value in zip(leaves_of(self.results), leaves_of(values)):
            if type(variable) is Variable:
                variable.bind(value, frame)


def snapshot(body: Any) -> Callable[..., list[Tensor]]:
    """A block as its step is given it, but on the values that the variables have now."""
    return functools.partial(body.func, dict(*body.args))


class Block:
    """Steps that take `inputs` and give `outputs`. The program's own has neither."""

    def __init__(self, program: Program) -> None:
        self.program, self.idx = program, 0
        self.ops: list[Step] = []
        self.inputs: list[Variable] = []
        self.outputs: list[Tensor] = []

    @property
    def vars(self) -> dict[str, Tensor]:
        return {each.name: each for each in self.program.list_vars()}

    def var(self, name: str) -> Tensor:
        if (found := self.vars.get(name)) is None:
            raise ValueError(f"The program has no variable {name!r}.")
        return found

    def create_var(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> Variable:
        """A variable for `py_func` to fill."""
        return Variable(Spec(InputSpec(shape).shape, as_dtype(dtype)), name)

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def all_parameters(self) -> list[Parameter]:
        return self.program.all_parameters()

    def reads(self) -> set[int]:
        needed = {*map(id, variables_in(self.outputs))}
        for step in reversed(self.ops):
            needed = needed - {*map(id, variables_in(step.results))} | step.reads
        return needed - {*map(id, self.inputs)}

    def run(self, frame: Frame, given: Sequence[Tensor] = ()) -> list[Tensor]:
        frame.update(zip(map(id, self.inputs), given))
        for step in self.ops:
            step.run(frame)
        return list(filled(self.outputs, frame))

    def cloned(self, program: Program, for_test: bool) -> Block:
        twin = copy.copy(self)
        twin.program, twin.ops = program, []
        for step in self.ops:
            if not (for_test and step.is_training):
                step = step.for_test(step) if for_test and step.for_test else step
                blocks = [block.cloned(program, for_test) for block in step.blocks]
                twin.ops.append(replace(step, blocks=blocks))
        return twin


class Program:
    """A clone shares its variables and parameters with the original."""

    def __init__(self) -> None:
        self.random_seed, self.version = 0, 0
        self.blocks = [Block(self)]  # The last is being built.
        self.feeds: dict[str, Variable] = {}
        self.lasting: dict[int, Tensor] = {}  # Its parameters and other state, by id.
        self.starts: list[Callable[[], None]] = []  # What a run of it as a startup program does.
        self.optimizers: list[Any] = []
        self.compiled: dict[Any, Any] = {}

    @property
    def num_blocks(self) -> int:
        return 1

    def __copy__(self) -> Program:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: Any) -> Program:
        return self.clone()

    def __reduce__(self) -> NoReturn:
        raise NotImplementedError(
            "A static program cannot be saved whole. Save its state_dict(), or use "
            "static.save_inference_model."
        )

    def global_block(self) -> Block:
        return self.blocks[0]

    def current_block(self) -> Block:
        return self.blocks[-1]

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def global_seed(self, seed: int = 0) -> None:
        self.random_seed = seed

    def append(self, step: Step) -> None:
        self.blocks[-1].ops.append(step)
        for x in leaves_of((step.arguments, step.uses)):
            if isinstance(x, Tensor) and type(x) is not Variable and x.persistable:
                self.lasting[id(x)] = x
        self.version += 1

    @contextlib.contextmanager
    def inner_block(self) -> Iterator[Block]:
        self.blocks.append(Block(self))
        try:
            yield self.blocks[-1]
        finally:
            self.blocks.pop()

    def list_vars(self) -> list[Tensor]:
        made = (x for step in self.blocks[0].ops for x in variables_in(step.results))
        return [*self.feeds.values(), *self.lasting.values(), *made]

    def all_parameters(self) -> list[Parameter]:
        return [x for x in self.lasting.values() if isinstance(x, Parameter)]

    def clone(self, for_test: bool = False) -> Program:
        """For testing, it neither differentiates nor updates, and its layers are in `eval` mode."""
        twin = copy.copy(self)
        twin.blocks = [self.blocks[0].cloned(twin, for_test)]
        twin.feeds, twin.lasting, twin.compiled = dict(self.feeds), dict(self.lasting), {}
        twin.starts, twin.optimizers = list(self.starts), [] if for_test else list(self.optimizers)
        return twin

    def steps_for(self, wanted: Sequence[Tensor]) -> list[Step]:
        """Those that bear on `wanted`."""
        needed, kept = {*map(id, wanted)}, []
        for step in reversed(self.blocks[0].ops):
            if not needed.isdisjoint(step.changes):
                needed |= step.reads | {*map(id, leaves_of((step.arguments, step.uses)))}
                kept.append(step)
        return kept[::-1]

    def state_dict(self, mode: str = "all", scope: Any = None) -> dict[str, Any]:
        """Its parameters ("param"), its other state with its optimizers' ("opt"), or both."""
        if mode not in ("param", "opt", "all"):
            raise ValueError(f"state_dict: mode must be 'param', 'opt' or 'all', not {mode!r}.")
        (scope or global_scope()).take(self)
        kinds = {"param": (True,), "opt": (False,), "all": (True, False)}[mode]
        found = {x.name: x for x in self.lasting.values() if isinstance(x, Parameter) in kinds}
        for optimizer in self.optimizers if mode != "param" else ():
            found |= optimizer._saved_states()
        return found

    def set_state_dict(self, state_dict: Mapping[str, Any], scope: Any = None) -> None:
        with hooked(None):
            (scope or global_scope()).take(self)
            pairs = [
                (x, np.asarray(state_dict[x.name]))
                for x in self.lasting.values()
                if x.name in state_dict
            ]
            for x, array in pairs:
                if array.shape != x._shape and max(array.size, x.size) > 1:
                    raise ValueError(
                        f"{x.name} has shape {[*x._shape]}, but is saved as {[*array.shape]}."
                    )
            taken, adopted = {x.name for x in self.lasting.values()}, []
            for optimizer in self.optimizers:
                stems = tuple(f"{x.name}_" for x in optimizer._parameters())
                own = {
                    k: v for k, v in state_dict.items() if k.startswith(stems) and k not in taken
                }
                own |= {key: state_dict[key] for key in state_dict.keys() & {"master_weights"}}
                adopted += [(optimizer, optimizer._read_states(own))] if own else []
            for x, array in pairs:
                x.set_value(array.reshape(x._shape))
            for optimizer, states in adopted:
                optimizer._adopt_states(states)

    def __str__(self) -> str:
        def names(value: Any) -> str:
            return ", ".join(x.name for x in leaves_of(value) if isinstance(x, Tensor))

        steps = self.blocks[0].ops
        lines = (f"{names(s.results) or '_'} = {s.type}({names(s.arguments)})" for s in steps)
        return "\n  ".join([f"program({', '.join(self.feeds)})", *lines])


_defaults = [Program(), Program()]


def default_main_program() -> Program:
    """The program to which calls are added in static mode."""
    return _defaults[0]


def default_startup_program() -> Program:
    """The program that gives new parameters their first values."""
    return _defaults[1]


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Inside, these are the default programs."""
    for program in (main_program, startup_program or main_program):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard: expected a Program, but got {program!r}.")
    before = list(_defaults)
    _defaults[:] = main_program, startup_program or before[1]
    try:
        yield
    finally:
        _defaults[:] = before


def new_variable(typed: Spec | Callable[[], Spec], stem: str, tracks: bool) -> Variable:
    return Variable(typed, unique_name.generate(f"{unique_name.generate(stem)}.tmp"), tracks)
