"""`backward`, `grad`, and the methods of Tensor that concern gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._autograd import backward as engine
from .._compiler import tapes
from .._core.errors import DTypeError, ShapeError
from .._core.node import Hook, Identity, Leaf
from .._core.shapes import describe
from .._core.tensor import Tensor
from .._core.views import copy
from .._core.views import detach as _detach
from .._ops.arguments import method, tensor_argument
from .._primitives import differentiation
from .._primitives.elementwise import astype
from .._primitives.indexing import SelectedRows

Tensors = Tensor | Iterable[Tensor]


def _listed(name: str, tensors: Tensors) -> list[Tensor]:
    many = isinstance(tensors, (list, tuple, set))
    return [tensor_argument(name, x) for x in (tensors if many else [tensors])]


def check_gradient(name: str, grad: Any, x: Tensor | Any) -> Tensor:
    """`grad`, if it can be the gradient of `x`, a tensor or its spec."""
    spec = x._spec if isinstance(x, Tensor) else x
    if tensor_argument(name, grad)._spec != spec:
        error = ShapeError if grad._shape != spec.shape else DTypeError
        raise error(
            f"{name}: a gradient of {describe(grad._spec)} does not fit a tensor of "
            f"{describe(spec)}."
        )
    return grad


def _seeds(name: str, outputs: list[Tensor], given: Any) -> Sequence[Tensor | None]:
    if given is None:
        return [None] * len(outputs)
    seeds = list(given) if isinstance(given, (list, tuple)) else [given]
    if len(seeds) != len(outputs):
        raise ValueError(f"{name}: got {len(seeds)} gradients for {len(outputs)} outputs.")
    return [
        None
        if seed is None
        else check_gradient(name, astype(tensor_argument(name, seed), x.dtype), x)
        for seed, x in zip(seeds, outputs)
    ]


def _refuse_dump(path: str | None) -> None:
    if path is not None:
        raise NotImplementedError("Oarlock does not support dump_backward_graph_path.")


def backward(
    tensors: Tensors,
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add the gradients of `tensors` to the `.grad` of every leaf that they depend on."""
    _refuse_dump(dump_backward_graph_path)
    outputs = _listed("backward", tensors)
    tapes.backward(outputs, _seeds("backward", outputs, grad_tensors), retain_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | None = None,
    *,
    dump_backward_graph_path: str | None = None,
) -> list[Any]:
    """The gradient of the sum of `outputs` for each of `inputs`. No `.grad` changes.

    With `create_graph`, the results can be differentiated in turn, to any order.
    """
    _refuse_dump(dump_backward_graph_path)
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported. Use backward().")
    results = _listed("grad", outputs)
    grads = differentiation.gradients(
        results,
        _listed("grad", inputs),
        _seeds("grad", results, grad_outputs),
        create_graph=create_graph,
        retain_graph=create_graph if retain_graph is None else retain_graph,
        blocked=[] if no_grad_vars is None else _listed("grad", no_grad_vars),
    )
    for position, each in enumerate(grads):
        if each is None and not allow_unused:
            raise ValueError(
                f"grad: the outputs do not depend on input {position}, or its stop_gradient is "
                "True. Pass allow_unused=True to get None for it."
            )
    return grads


def _tensor_backward(
    self: Tensor,
    grad_tensor: Tensor | None = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add this tensor's gradient to the `.grad` of every leaf that it depends on."""
    backward(self, grad_tensor, retain_graph, dump_backward_graph_path=dump_backward_graph_path)


def _as_users_see_it(grad: Tensor) -> Tensor:
    """Paddle's gradients have stop_gradient=False, yet may change in place: a dead end, no leaf."""
    if grad.stop_gradient:
        grad._parked = (Identity([None], [grad._shape]), 0)
        grad.stop_gradient = False
    return grad


def _get_grad(self: Tensor) -> Tensor | None:
    """The accumulated gradient of a leaf, or of a tensor after `retain_grads()`."""
    result, leaf = engine.gradient_of(self), self._leaf()
    if leaf is not None:
        leaf.exposed = result is not None
    return None if result is None else _as_users_see_it(result)


def _set_grad(self: Tensor, value: Tensor | None) -> None:
    leaf = self._leaf()
    if leaf is None:
        if value is None:
            return
        leaf = self._retained = Leaf()
    if value is not None and not isinstance(value, SelectedRows):
        dtype = leaf.dtype or self.dtype
        if tensor_argument("grad", value)._spec != (self._shape, dtype):
            check_gradient("grad", value, self)
        value = copy(engine.in_dtype(_detach(value), dtype))
    leaf.grad, leaf.cleared, leaf.exposed = value, False, False


@method
def gradient(self: Tensor) -> Any:
    """`.grad` as an ndarray, or as (values, rows) if it is row-sparse."""
    result = engine.gradient_of(self)
    if isinstance(result, SelectedRows):
        return result.numpy(), result._rows.numpy()
    return None if result is None else result.numpy()


@method
def clear_gradient(self: Tensor, set_to_zero: bool = True) -> None:
    """Make an existing `.grad` zero, or None."""
    engine.clear_gradient(self, set_to_zero)


@method
def detach(self: Tensor) -> Tensor:
    """A tensor on the same memory, through which no gradient flows."""
    return _detach(self)


@method
def detach_(self: Tensor) -> Tensor:
    """Forget how this tensor was computed."""
    self._become(_detach(self))
    self._parked = None
    return self


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Set `stop_gradient` to the opposite of `requires_grad`."""
    self.stop_gradient = not requires_grad
    return self


class TensorHookRemoveHelper:
    """What `register_hook` returns."""

    def __init__(self, hooks: dict[object, Hook], key: object) -> None:
        self._hooks, self._key = hooks, key

    def remove(self) -> bool:
        """Remove the hook, and say whether it was still there."""
        return self._hooks.pop(self._key, None) is not None


def _hooks_of(name: str, x: Tensor) -> dict[object, Hook]:
    edge = x._fresh()._edge
    if edge is None:
        raise RuntimeError(f"{name}: the tensor has stop_gradient=True, so it gets no gradient.")
    node, index = edge
    node.hooks = node.hooks or {}
    return node.hooks.setdefault(index, {})


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> TensorHookRemoveHelper:
    """Call `hook` with this tensor's gradient. A tensor that it returns takes its place."""
    hooks, key, spec = _hooks_of("register_hook", self), object(), self._spec

    def checked(grad: Tensor) -> Tensor | None:
        result = hook(_as_users_see_it(grad))
        return None if result is None else check_gradient("register_hook", result, spec)

    hooks[key] = checked
    if Leaf in hooks:  # What is retained is the gradient after every hook.
        hooks[Leaf] = hooks.pop(Leaf)
    return TensorHookRemoveHelper(hooks, key)


@method
def retain_grads(self: Tensor) -> None:
    """Keep `.grad` for this tensor although it is not a leaf."""
    if not self.is_leaf:
        holder = self._retained = self._retained or Leaf()
        hooks = _hooks_of("retain_grads", self)
        hooks[Leaf] = lambda grad: engine.accumulate(holder, copy(_detach(grad)))


@method
def is_selected_rows(self: Tensor) -> bool:
    """Whether this is the row-sparse gradient of an embedding."""
    return isinstance(self, SelectedRows)


@method
def is_dense(self: Tensor) -> bool:
    return not isinstance(self, SelectedRows)


@method
def rows(self: Tensor) -> list[int]:
    """The table row of each value of a row-sparse gradient."""
    if not isinstance(self, SelectedRows):
        raise ValueError("rows: only a row-sparse gradient has rows.")
    return self._rows._array().tolist()


def _is_leaf(self: Tensor) -> bool:
    edge = self._fresh()._edge or self._parked
    return edge is None or isinstance(edge[0], Leaf)


for _name, _member in {
    "backward": _tensor_backward,
    "clear_grad": clear_gradient,
    "grad": property(_get_grad, _set_grad),
    "is_leaf": property(_is_leaf),
    "inplace_version": property(lambda self: self._storage.version),
    "requires_grad": property(lambda self: not self.stop_gradient, requires_grad_),  # type: ignore[arg-type]
}.items():
    setattr(Tensor, _name, _member)
