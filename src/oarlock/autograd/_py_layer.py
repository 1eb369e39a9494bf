"""Operations whose gradient the user writes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .._core.backward import dense
from .._core.errors import GraphFreedError
from .._core.node import Node
from .._core.primitives.elementwise import astype
from .._core.primitives.movement import copy, filled
from .._core.state import recording, state
from .._core.tensor import Tensor
from .._core.views import detach
from .._core.writes import check_writable, record_write
from .._ops.arguments import tensor_argument
from ._gradients import check_gradient


class PyLayerContext:
    """Carries tensors, and any other attribute, from a PyLayer's `forward` to its `backward`."""

    def __init__(self) -> None:
        self._saved: Sequence[Any] = ()
        self._versions: list[int] = []
        self._non_differentiable: Sequence[Tensor] = ()
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor) -> None:
        """Keep `tensors` for `saved_tensor`."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` kept."""
        for x, version in zip(_tensors_in(self._saved), self._versions):
            if x._storage.version != version:
                raise RuntimeError(
                    f"saved_tensor: a saved tensor of shape {list(x._shape)} was changed in place "
                    "after the forward pass. Clone it before changing it."
                )
        return tuple(self._saved)

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Declare returned inputs unchanged. A hint: their versions show it already."""

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Declare that no gradient flows through these outputs."""
        self._non_differentiable = args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros, or else None, for an output without a gradient."""
        self._materialize = value


def _tensors_in(values: Sequence[Any]) -> Iterator[Tensor]:
    for value in values:
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(item, Tensor):
                yield item


class _UserNode(Node):
    __slots__ = ("context", "inputs", "layer", "outputs", "saved_outputs")

    runs_user_code = True

    def __init__(self, layer: type[PyLayer], context: PyLayerContext, inputs: list[Tensor]) -> None:
        super().__init__([x._fresh()._edge for x in inputs], [x._shape for x in inputs])
        self.layer = layer
        self.context: PyLayerContext | None = context
        self.inputs = [x._spec for x in inputs]
        self.outputs: list[Any] = []  # A spec, or a list of them, per argument of `backward`.
        self.saved_outputs: list[tuple[Tensor, int]] = []

    def release(self) -> None:
        self.context, self.saved_outputs = None, []

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        context, name = self.context, f"{self.layer.__name__}.backward"
        if context is None:
            raise GraphFreedError(
                f"{name} has run already. Pass retain_graph=True to the earlier backward pass."
            )
        index = -1

        def argument(spec: Any) -> Any:
            nonlocal index
            if isinstance(spec, list):
                return tuple(map(argument, spec))
            index += 1
            if index in grads:
                return copy(grads[index])  # Other edges may share it, and the user may write.
            return filled(spec.shape, 0, spec.dtype) if context._materialize else None

        # For higher orders, saved outputs lead back here; left so, they would form a cycle.
        self._link_saved_outputs(state.recording)
        try:
            returned = self.layer.backward(context, *map(argument, self.outputs))
        finally:
            self._link_saved_outputs(False)
        groups = returned if isinstance(returned, (list, tuple)) else [returned]
        flat = [g for each in groups for g in (each if isinstance(each, (list, tuple)) else [each])]
        if len(flat) != len(self.inputs):
            raise ValueError(
                f"{name} returned {len(flat)} gradients for {len(self.inputs)} input tensors."
            )
        return [
            check_gradient(name, astype(dense(tensor_argument(name, grad)), spec.dtype), spec)
            if need and grad is not None
            else None
            for grad, spec, need in zip(flat, self.inputs, needs)
        ]

    def _link_saved_outputs(self, linked: bool) -> None:
        for x, index in self.saved_outputs:
            x._edge, x._view = (self, index) if linked else None, None


class PyLayer:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply`.

    `backward` gets one gradient per output tensor, and returns one (or None) per input tensor.
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("A PyLayer must define forward.")

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        raise NotImplementedError("A PyLayer must define backward to be differentiated.")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and put `backward` on the tape."""
        context = PyLayerContext()
        inputs = list(_tensors_in([*args, *kwargs.values()]))
        versions = [x._storage.version for x in inputs]
        node = _UserNode(cls, context, inputs)
        with recording(False):
            returned = cls.forward(context, *args, **kwargs)
        context._versions = [x._storage.version for x in _tensors_in(context._saved)]
        if not (state.recording and any(node.edges)):
            return returned
        changed = [x for x, version in zip(inputs, versions) if x._storage.version != version]
        count = 0

        def connect(value: Any, specs: list[Any]) -> Any:
            nonlocal count
            if isinstance(value, (list, tuple)) and any(isinstance(x, Tensor) for x in value):
                specs.append([])
                items = [connect(item, specs[-1]) for item in value]
                return items if isinstance(value, list) else tuple(items)
            if not isinstance(value, Tensor):
                return value
            specs.append(value._spec)
            edge, count = (node, count), count + 1
            if _among(value, context._non_differentiable):
                return detach(value)
            if _among(value, changed):
                check_writable(value)
                record_write(value, edge, value._shape)
                return value
            if _among(value, list(_tensors_in(context._saved))) and not _among(value, inputs):
                node.saved_outputs.append((value, edge[1]))
            result = detach(value)
            result._parked = edge
            result.stop_gradient = False
            return result

        if not isinstance(returned, (list, tuple)):
            return connect(returned, node.outputs)
        results = [connect(value, node.outputs) for value in returned]
        return results if isinstance(returned, list) else tuple(results)


def _among(x: Tensor, tensors: Sequence[Tensor]) -> bool:
    return any(x is other for other in tensors)
