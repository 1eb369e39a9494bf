"""Operations whose gradient the user writes."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from copy import copy as shallow_copy
from typing import Any, NamedTuple, NoReturn

from .._autograd.writes import check_writable, record_write
from .._core.claims import Saved
from .._core.errors import GraphFreedError
from .._core.node import Edge, Node, Replacement
from .._core.state import recording, state
from .._core.tensor import Tensor, wrap
from .._core.views import detach
from .._ops.arguments import tensor_argument
from .._primitives.differentiation import dense
from .._primitives.elementwise import astype
from .._primitives.movement import copy, filled
from ._gradients import check_gradient
from ._hooks import Packed


class _Stowed(NamedTuple):
    """In place of a tensor that was saved under `saved_tensors_hooks`."""

    packed: Packed
    edge: Edge | None
    output: int | None  # Which result it is, if any. An edge to its own node would form a cycle.


class PyLayerContext:
    """Carries tensors, and any other attribute, from a PyLayer's `forward` to its `backward`."""

    def __init__(self) -> None:
        self._saved: Sequence[Any] = ()
        self._claims: dict[int, Saved] = {}  # By the id of a saved tensor.
        self._non_differentiable: Sequence[Tensor] = ()
        self._materialize = True
        self._running: Node | None = None  # Its node, during `backward`.

    def save_for_backward(self, *tensors: Tensor) -> None:
        """Keep `tensors` for `saved_tensor`."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` kept."""
        for claim in self._claims.values():
            _check_unchanged(claim)
        return tuple(map(self._opened, self._as_saved()))

    def _stow_saved(self, outputs: dict[int, int]) -> None:
        def stowed(x: Tensor) -> _Stowed:
            return _Stowed(state.packer(x), x._edge, outputs.get(id(x)))

        self._saved = [_mapped(stowed, value) for value in self._saved]

    def _opened(self, value: Any) -> Any:
        if type(value) is _Stowed:
            _check_unchanged(saved := value.packed.opened())
            if value.output is None or self._running is None:
                return wrap(saved.data, saved.storage, value.edge)
            return wrap(saved.data, saved.storage, (self._running, value.output))
        if type(value) in (list, tuple) and _Stowed in map(type, value):
            return type(value)(map(self._opened, value))
        return value

    def _claim_saved(self) -> None:
        self._claims = {id(x): Saved(x._data, x._storage) for x in _tensors_in(self._saved)}

    def _as_saved(self) -> tuple[Any, ...]:
        """The saved tensors, or stand-ins for those that an optimizer has changed since."""

        def then(x: Tensor) -> Tensor:
            claim = self._claims.get(id(x))
            if claim is None or claim.storage is x._storage:
                return x
            return wrap(claim.data, claim.storage, x._edge)

        return tuple(_mapped(then, value) for value in self._saved)

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Declare returned inputs unchanged. A hint: their versions show it already."""

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Declare that no gradient flows through these outputs."""
        self._non_differentiable = args

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """A hint: every gradient has the dtype of its output, so none is ever cast."""

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros, or else None, for an output without a gradient."""
        self._materialize = value


def _check_unchanged(claim: Saved) -> None:
    if claim.behind:
        raise RuntimeError(
            f"saved_tensor: a saved tensor of shape {list(claim.data.shape)} was changed in place "
            "after the forward pass. Clone it before changing it."
        )


def _tensors_in(values: Sequence[Any]) -> Iterator[Tensor]:
    for value in values:
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(item, Tensor):
                yield item


def _mapped(function: Callable[[Tensor], Any], value: Any) -> Any:
    """`value`, with `function` applied to it if it is a tensor, or to the tensors that it lists."""
    if isinstance(value, Tensor):
        return function(value)
    if not isinstance(value, (list, tuple)) or not any(isinstance(x, Tensor) for x in value):
        return value
    items = [function(x) if isinstance(x, Tensor) else x for x in value]
    return items if isinstance(value, list) else tuple(items)


def _specs(values: Sequence[Any]) -> list[Any]:
    """A spec, or a list of them, for each value that is a tensor or lists some."""
    specs = [
        value._spec if isinstance(value, Tensor) else [x._spec for x in _tensors_in([value])]
        for value in values
    ]
    return [spec for spec in specs if spec]


class _UserNode(Node):
    __slots__ = ("context", "inputs", "layer", "originals", "outputs")

    runs_user_code = True

    def __init__(self, layer: type[PyLayer], context: PyLayerContext, arguments: list[Any]) -> None:
        inputs = list(_tensors_in(arguments))
        super().__init__([x._fresh()._edge for x in inputs], [x._shape for x in inputs])
        self.layer = layer
        self.context: PyLayerContext | None = context
        self.inputs = _specs(arguments)
        self.outputs: list[Any] = []
        # The tensors that `forward` returned, which the context may hold in any attribute.
        self.originals: list[tuple[weakref.ref[Tensor], int]] = []

    @property
    def name(self) -> str:
        return self.layer.__name__

    def replace_saved(self, replacement: Replacement) -> None:
        def replaced(x: Tensor) -> Tensor:
            saved = replacement(Saved(x._data, x._storage))
            return wrap(saved.data, saved.storage)

        if self.context is not None:
            self.context = context = shallow_copy(self.context)
            saved, context._saved = context._as_saved(), ()
            vars(context).update({k: _mapped(replaced, v) for k, v in vars(context).items()})
            context._saved = [_mapped(replaced, value) for value in saved]
            context._claim_saved()
            self.originals = []

    def release(self) -> None:
        self.context = None

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        context, name = self.context, f"{self.layer.__name__}.backward"
        if context is None:
            raise GraphFreedError(
                f"{name} has run already. Pass retain_graph=True to the earlier backward pass."
            )
        indices = itertools.count()

        def argument(spec: Any) -> Tensor | None:
            index = next(indices)
            if index in grads:
                return copy(grads[index])  # Other edges may share it, and the user may write.
            return filled(spec.shape, 0, spec.dtype) if context._materialize else None

        arguments = [
            list(map(argument, spec)) if isinstance(spec, list) else argument(spec)
            for spec in self.outputs
        ]
        with self._originals_linked(context):
            returned = self.layer.backward(context, *arguments)
        specs = _flat(self.inputs)
        groups = returned if isinstance(returned, (list, tuple)) else [returned]
        flat = _flat(groups)
        if len(flat) < len(specs):  # One None may stand for a list, and nothing for constants.
            sizes = [len(_flat([spec])) for spec in self.inputs]
            flat = _flat([[None] * size if g is None else g for g, size in zip(groups, sizes)])
        if len(flat) > len(specs) or any(self.edges[len(flat) :]):
            raise ValueError(
                f"{name} returned {len(flat)} gradients for {len(specs)} input tensors."
            )
        found = [
            check_gradient(name, astype(dense(tensor_argument(name, grad)), spec.dtype), spec)
            if need and grad is not None
            else None
            for grad, spec, need in itertools.zip_longest(flat, specs, needs)
        ]
        if state.recording and getattr(self.layer.backward, "_is_once_differentiable", False):
            end = _DeadEnd(name, [*self.edges, *(grad._edge for grad in grads.values())])
            return [
                x if x is None else wrap(x._fresh()._data, x._storage, (end, i))
                for i, x in enumerate(found)
            ]
        return found

    @contextlib.contextmanager
    def _originals_linked(self, context: PyLayerContext) -> Iterator[None]:
        """For higher orders, kept outputs lead back here. Left so, they would form a cycle."""
        linked = []
        for reference, index in self.originals if state.recording else ():
            x = reference()
            if x is not None and x.stop_gradient:
                linked.append((x, x._view))
                x._edge, x._view = (self, index), None
        context._running = self
        try:
            yield
        finally:
            context._running = None
            for x, view in linked:
                x._edge, x._view = None, view


class _DeadEnd(Node):
    """Behind gradients that have no derivative, which would otherwise pass for constants."""

    __slots__ = ("source",)

    def __init__(self, source: str, edges: list[Edge | None]) -> None:
        super().__init__(edges, [()] * len(edges))
        self.source = source

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> NoReturn:
        raise RuntimeError(f"{self.source} is once_differentiable, but is differentiated again.")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Run a PyLayer's `backward` off the tape. Differentiating its results is an error."""

    @functools.wraps(backward)
    def wrapper(ctx: PyLayerContext, *args: Any) -> Any:
        with recording(False):
            return backward(ctx, *args)

    vars(wrapper)["_is_once_differentiable"] = True
    return wrapper


def _flat(groups: Sequence[Any]) -> list[Any]:
    return [x for group in groups for x in (group if type(group) in (list, tuple) else [group])]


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
        arguments = [*args, *kwargs.values()]
        inputs = list(_tensors_in(arguments))
        versions = [x._storage.version for x in inputs]
        node = _UserNode(cls, context, arguments)
        with recording(False):
            returned = cls.forward(context, *args, **kwargs)
        if not (state.recording and any(node.edges)):
            return returned
        changed = [x for x, version in zip(inputs, versions) if x._storage.version != version]
        indices = itertools.count()

        def connect(value: Tensor) -> Tensor:
            edge = (node, next(indices))
            if _among(value, context._non_differentiable):
                return detach(value)
            if _among(value, changed):
                check_writable(value)
                kept = detach(value)  # The input itself now leads to the context.
                context._saved = [kept if x is value else x for x in context._saved]
                node.originals.append((weakref.ref(kept), edge[1]))
                record_write(value, edge, value._shape)
                return value
            if not _among(value, inputs):
                node.originals.append((weakref.ref(value), edge[1]))
            result = detach(value)
            result._parked = edge
            result.stop_gradient = False
            return result

        values = returned if isinstance(returned, (list, tuple)) else [returned]
        node.outputs = _specs(values)
        results = [_mapped(connect, value) for value in values]
        if state.packer is not None:
            context._stow_saved({id(original()): index for original, index in node.originals})
        context._claim_saved()
        if values is not returned:
            return results[0]
        return results if isinstance(returned, list) else tuple(results)


def _among(x: Tensor, tensors: Sequence[Tensor]) -> bool:
    return any(x is other for other in tensors)
