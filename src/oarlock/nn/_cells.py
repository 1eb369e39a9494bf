"""Recurrent cells: one step of a recurrent network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._core.dtypes import DTypeLike, as_dtype, bool_, default_float
from .._core.errors import ShapeError
from .._core.tensor import Tensor, constant
from .._ops.arguments import as_ints, tensor_argument
from .._ops.hints import ShapeLike
from .._ops.operators import cast_for
from .._primitives.matmul import matmul
from .._primitives.movement import broadcast, filled, narrow, reshape
from .._primitives.recurrent import CELLS, RECURRENT
from ._layer import Layer
from ._parameter import AttrLike, ParamAttr
from .initializer import Constant, Uniform

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


def map_nested(function: Callable[..., Any], *nests: Any) -> Any:
    """`function` of the corresponding leaves of lists, tuples and dicts, nested like the first."""
    first = nests[0]
    if isinstance(first, dict):
        return {key: map_nested(function, *(nest[key] for nest in nests)) for key in first}
    if not isinstance(first, (list, tuple)):
        return function(*nests)
    parts = [map_nested(function, *each) for each in zip(*nests, strict=True)]
    return type(first)(*parts) if hasattr(first, "_fields") else type(first)(parts)


def first_leaf(nest: Any) -> Any:
    leaves: list[Any] = []
    map_nested(leaves.append, nest)
    return leaves[0]


class RNNCellBase(Layer):
    """A layer whose `forward(inputs, states)` gives `(outputs, new_states)`.

    To get default states, a subclass defines `state_shape`, and optionally `state_dtype`.
    """

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States full of `init_value`, nested like `shape`, for the batch that `batch_ref` has."""
        reference = tensor_argument("get_initial_states", first_leaf(batch_ref))
        usual = reference.dtype if reference.dtype._kind == "float" else default_float()

        def build(shape: Any, dtype: Any) -> Any:
            if isinstance(shape, dict):
                dtypes = dtype if isinstance(dtype, dict) else dict.fromkeys(shape, dtype)
                return {key: build(shape[key], dtypes[key]) for key in shape}
            if any(isinstance(part, (list, tuple, dict)) for part in shape):
                each = dtype if isinstance(dtype, (list, tuple)) else [dtype] * len(shape)
                parts = map(build, shape, each)
                return type(shape)(*parts) if hasattr(shape, "_fields") else type(shape)(parts)
            sizes = as_ints("get_initial_states", shape)
            sizes = sizes[1:] if sizes[:1] == (-1,) else sizes
            return filled((reference._shape[batch_dim_idx], *sizes), init_value, as_dtype(dtype))

        if shape is None and not hasattr(self, "state_shape"):
            raise NotImplementedError(
                f"get_initial_states: give a shape, or define {type(self).__name__}.state_shape."
            )
        dtype = dtype or getattr(self, "state_dtype", usual)
        return build(self.state_shape if shape is None else shape, dtype)


class _GatedCell(RNNCellBase):
    """A cell of one of the kinds that the core can run over a whole sequence at once."""

    def __init__(
        self, kind: str, input_size: int, hidden_size: int, attrs: Sequence[Any], proj_size: int = 0
    ) -> None:
        super().__init__()
        if not 0 <= proj_size < hidden_size:
            raise ValueError(
                f"{type(self).__name__}: hidden_size ({hidden_size}) must be positive, and larger "
                f"than any proj_size ({proj_size})."
            )
        self._kind, self.input_size, self.hidden_size = kind, input_size, hidden_size
        self.proj_size = proj_size
        rows = CELLS[kind].gates * hidden_size
        shapes = ([rows, input_size], [rows, proj_size or hidden_size], [rows], [rows])
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = map(
            self._create, shapes, attrs
        )
        if proj_size:
            self.weight_ho = self._create([hidden_size, proj_size], attrs[1])

    def _create(self, shape: list[int], attr: Any) -> Any:
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is False:  # The parameter stays, frozen, so that state dicts keep their keys.
            attr = ParamAttr(initializer=Constant(0.0 if is_bias else 1.0), trainable=False)
        start = Uniform(-bound, bound)
        return self.create_parameter(shape, attr, is_bias=is_bias, default_initializer=start)

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    def _sweep(self, inputs: Tensor, states: Sequence[Tensor], active: Tensor | None) -> Any:
        """Each state at every time, for `[time, batch, features]`. `active` marks the steps."""
        if active is None:
            active = broadcast(constant(True, bool_), shape=(*inputs._shape[:2], 1))
        inputs, w_ih, b_ih, w_hh, b_hh, *states = cast_for("rnn", inputs, *self._weights, *states)
        gates = matmul(inputs, w_ih, b_ih, transpose_x=False, transpose_y=True)
        scan, _ = RECURRENT[self._kind]
        return scan(gates, w_hh, b_hh, active, *states)[:-1]

    @property
    def _weights(self) -> list[Tensor]:
        return [self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh]

    def _projected_step(self, inputs: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        cell, width = CELLS[self._kind], self.hidden_size
        inputs, w_ho, w_ih, b_ih, w_hh, b_hh, *states = cast_for(
            "rnn", inputs, self.weight_ho, *self._weights, *states
        )
        sides = (
            matmul(inputs, w_ih, b_ih, transpose_x=False, transpose_y=True),
            matmul(states[0], w_hh, b_hh, transpose_x=False, transpose_y=True),
        )
        gates = [range(i * width, (i + 1) * width) for i in range(cell.gates)]
        from_input, from_state = ([narrow(side, 1, gate) for gate in gates] for side in sides)
        hidden, *rest = cell.rule(from_input, from_state, states)
        return [matmul(hidden, w_ho, transpose_x=False, transpose_y=False), *rest]

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        name = type(self).__name__
        if tensor_argument(name, inputs)._shape[1:] != (self.input_size,):
            raise ShapeError(
                f"{name}: the input must be [batch, {self.input_size}], but got {[*inputs._shape]}."
            )
        if states is None:
            states = self.get_initial_states(inputs)
        states = [states] if isinstance(states, Tensor) else states
        if self.proj_size:
            states = self._projected_step(inputs, states)
        else:
            histories = self._sweep(reshape(inputs, shape=(1, *inputs._shape)), states, None)
            states = [reshape(history, shape=history._shape[1:]) for history in histories]
        return states[0], states[0] if len(states) == 1 else tuple(states)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(_GatedCell):
    """`h = activation(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise ValueError(f"SimpleRNNCell: activation must be tanh or relu, not {activation!r}.")
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(f"rnn_{activation}", input_size, hidden_size, attrs)
        self.activation = activation

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.activation == "tanh" else ", activation=relu")


class LSTMCell(_GatedCell):
    """Long short-term memory, with states `(h, c)`. The gates are input, forget, cell, output."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__("lstm", input_size, hidden_size, attrs, proj_size)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


class GRUCell(_GatedCell):
    """A gated recurrent unit. The gates are reset, update, candidate."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__("gru", input_size, hidden_size, attrs)
