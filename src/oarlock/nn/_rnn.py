"""Recurrent networks: any cell run step by step, and the standard ones run a layer at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._core.dims import is_open
from .._core.dtypes import int64
from .._core.errors import ShapeError
from .._core.state import state
from .._core.tensor import Tensor
from .._core.views import as_whole
from .._ops.arguments import tensor_argument
from .._ops.operators import composite
from .._primitives.elementwise import astype, keep, where
from .._primitives.movement import concat, filled, iota, narrow, reshape, transpose
from .._primitives.reduction import flip
from ._cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell, first_leaf, map_nested
from ._containers import LayerList
from ._layer import Layer
from ._parameter import AttrLike
from .functional import dropout as drop

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "BiRNN",
    "GRUCell",
    "LSTMCell",
    "RNNCellBase",
    "SimpleRNN",
    "SimpleRNNCell",
]

_DIRECTIONS = {"forward": 1, "bidirect": 2, "bidirectional": 2}


def _stack(*parts: Tensor, axis: int) -> Tensor:
    shape = (*parts[0]._shape[:axis], 1, *parts[0]._shape[axis:])
    return concat(*(reshape(part, shape=shape) for part in parts), axis=axis)


def _side_by_side(*parts: Tensor) -> Tensor:
    return concat(*parts, axis=parts[0].ndim - 1) if len(parts) > 1 else parts[0]


def _active_steps(name: str, lengths: Tensor | None, time: int, batch: int) -> Tensor | None:
    """`[time, batch, 1]`, true within each sequence's length."""
    if lengths is None:
        return None
    if tensor_argument(name, lengths)._shape != (batch,):
        raise ShapeError(f"{name}: sequence_length must be [{batch}], but got {[*lengths._shape]}.")
    limits = reshape(astype(lengths, int64), shape=(batch, 1))
    return reshape(iota(size=time), shape=(time, 1, 1)) < limits


def _advance(active: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return where(reshape(active, shape=(new._shape[0], *[1] * (new.ndim - 1))), new, old)


def _unroll(
    cell: Layer,
    inputs: Any,
    states: Any,
    lengths: Tensor | None,
    time_major: bool,
    reverse: bool,
    kwargs: dict[str, Any],
) -> tuple[Any, Any]:
    """The outputs and the last states of any cell, from one call for each step."""
    axis = 0 if time_major else 1
    shape = tensor_argument("RNN", first_leaf(inputs))._shape
    if len(shape) < 2 or not shape[axis]:
        raise ShapeError(f"RNN: the input must hold at least one step, but got {list(shape)}.")
    active = _active_steps("RNN", lengths, shape[axis], shape[1 - axis])
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - axis)

    def step(time: int, states: Any) -> tuple[Any, Any]:
        time = shape[axis] - 1 - time if reverse else time
        given = map_nested(functools.partial(narrow, axis=axis, part=time), inputs)
        output, new = cell(given, states, **kwargs)
        if active is not None:
            new = map_nested(functools.partial(_advance, narrow(active, 0, time)), new, states)
        return new, output

    if is_open(shape[axis]):  # It is being exported.
        states, stacks = state.hook.scan(shape[axis], states, step)
        stacks = map_nested(functools.partial(flip, axis=0), stacks) if reverse else stacks
        return map_nested(lambda x: x.moveaxis(0, axis), stacks), states
    outputs = []
    for time in range(shape[axis]):
        states, output = step(time, states)
        outputs.append(output)
    return map_nested(
        functools.partial(_stack, axis=axis), *outputs[:: -1 if reverse else 1]
    ), states


def _sweep(
    cell: Layer, x: Tensor, states: Sequence[Tensor], active: Tensor | None, reverse: bool
) -> tuple[Tensor, list[Tensor]]:
    """The same for a standard cell and `[time, batch, features]`, from one primitive."""
    if reverse:
        x, active = flip(x, 0), None if active is None else flip(active, 0)
    histories = cell._sweep(x, states, active)
    last = [narrow(history, 0, x._shape[0] - 1) for history in histories]
    return flip(histories[0], 0) if reverse else histories[0], last


class RNN(Layer):
    """Runs `cell` along a sequence. Past a sequence's length, its states stay as they are."""

    def __init__(
        self, cell: RNNCellBase, is_reverse: bool = False, time_major: bool = False
    ) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        settings = (sequence_length, self.time_major, self.is_reverse, kwargs)
        return _unroll(self.cell, inputs, initial_states, *settings)


class BiRNN(Layer):
    """Runs one cell forwards and one backwards, and joins their outputs on the last axis."""

    def __init__(
        self, cell_fw: RNNCellBase, cell_bw: RNNCellBase, time_major: bool = False
    ) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        starts = (None, None) if initial_states is None else initial_states
        if not isinstance(starts, (list, tuple)) or len(starts) != 2:
            raise ValueError("BiRNN: initial_states must be a pair, one for each direction.")
        outputs, states = zip(
            *(
                _unroll(cell, inputs, start, sequence_length, self.time_major, reverse, kwargs)
                for cell, start, reverse in zip((self.cell_fw, self.cell_bw), starts, (False, True))
            )
        )
        return map_nested(_side_by_side, *outputs), states


class RNNBase(LayerList):
    """Layers of standard cells. States are `[layers * directions, batch, width]`."""

    state_components = 1

    def __init__(
        self,
        make_cell: Callable[[int], RNNCellBase],
        input_size: int,
        num_layers: int,
        direction: str,
        time_major: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        if direction not in _DIRECTIONS or num_layers < 1:
            raise ValueError(
                f"{type(self).__name__}: num_layers must be positive and direction one of "
                f"{list(_DIRECTIONS)}, but got {num_layers} and {direction!r}."
            )
        self.input_size, self.num_layers = input_size, num_layers
        self.num_directions, self.time_major = _DIRECTIONS[direction], time_major
        self.dropout = dropout
        features = input_size
        for depth in range(num_layers):
            cells = [make_cell(features) for _ in range(self.num_directions)]
            first, both = cells[0], len(cells) == 2
            self.append(
                BiRNN(first, cells[1], time_major) if both else RNN(first, False, time_major)
            )
            for cell, suffix in zip(cells, ("", "_reverse")):  # Checkpoints list each weight twice.
                for key in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
                    setattr(self, f"{key}_l{depth}{suffix}", getattr(cell, key))
            self.hidden_size, self.proj_size = first.hidden_size, first.proj_size
            features = len(cells) * (self.proj_size or self.hidden_size)

    def flatten_parameters(self) -> None:
        """A hint for cuDNN's memory layout, which changes nothing here."""

    def _starts(self, inputs: Tensor, given: Any) -> list[list[Tensor]]:
        """The initial states of each cell."""
        count, batch = self.num_layers * self.num_directions, inputs._shape[1]
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: self.state_components]
        if given is None:
            return [[filled((batch, width), 0, inputs.dtype) for width in widths]] * count
        name = type(self).__name__
        given = given if isinstance(given, (list, tuple)) else [given]
        found = [list(tensor_argument(name, state)._shape) for state in given]
        wanted = [[count, batch, width] for width in widths]
        if found != wanted:
            raise ShapeError(f"{name}: the initial states must be {wanted}, but got {found}.")
        return [[narrow(state, 0, index) for state in given] for index in range(count)]

    @composite
    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        """The last layer's outputs, zero past a sequence's length, and the last states."""
        name = type(self).__name__
        shape = tensor_argument(name, inputs)._shape
        if shape[2:] != (self.input_size,) or not shape[0 if self.time_major else 1]:
            axes = "time, batch" if self.time_major else "batch, time"
            raise ShapeError(
                f"{name}: the input must be [{axes}, {self.input_size}], with at least one step, "
                f"but got {list(shape)}."
            )
        x = inputs if self.time_major else transpose(inputs, axes=(1, 0, 2))
        starts = iter(self._starts(x, initial_states))
        active, finals = _active_steps(name, sequence_length, *x._shape[:2]), []
        for depth, layer in enumerate(self):
            if depth and self.dropout and self.training:
                x = drop(x, self.dropout)
            outputs = []
            for cell, reverse in zip(layer.children(), (False, True)):
                if self.proj_size:
                    output, last = _unroll(
                        cell, x, next(starts), sequence_length, True, reverse, {}
                    )
                else:
                    output, last = _sweep(cell, x, next(starts), active, reverse)
                outputs.append(output)
                finals.append(last)
            x = _side_by_side(*outputs)
        if active is not None:
            x = keep(active, x)
        states = tuple(_stack(*parts, axis=0) for parts in zip(*finals))
        x = x if self.time_major else transpose(x, axes=(1, 0, 2))
        x = as_whole(x) if self.proj_size else x  # Only then is Paddle's contiguous.
        return x, states if len(states) > 1 else states[0]

    def extra_repr(self) -> str:
        settings = (("num_layers", 1), ("time_major", False), ("dropout", 0))
        changed = [
            f"{key}={getattr(self, key)}" for key, usual in settings if getattr(self, key) != usual
        ]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class SimpleRNN(RNNBase):
    """Layers of `SimpleRNNCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        def make_cell(features: int) -> RNNCellBase:
            attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
            return SimpleRNNCell(features, hidden_size, activation, *attrs)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout)
        self.activation = activation


class LSTM(RNNBase):
    """Layers of `LSTMCell`. Its states are the pair `(h, c)`."""

    state_components = 2

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        def make_cell(features: int) -> RNNCellBase:
            attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
            return LSTMCell(features, hidden_size, *attrs, proj_size)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout)


class GRU(RNNBase):
    """Layers of `GRUCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        def make_cell(features: int) -> RNNCellBase:
            attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
            return GRUCell(features, hidden_size, *attrs)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout)
