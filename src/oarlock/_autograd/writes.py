"""In-place changes, with right gradients for the tensor, its base and its views."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._core.claims import Saved, claims_on, give_notice
from .._core.dims import surely
from .._core.node import Edge, Identity, Leaf, Node
from .._core.pending import Indirect, layout_of
from .._core.primitive import Primitive
from .._core.shapes import Shape
from .._core.state import recording, state
from .._core.tensor import Storage, Tensor, constant, wrap
from .._core.views import Step, copy, repeats_elements, replay, reshape, steps_between
from .._primitives.assignment import store
from .._primitives.elementwise import keep, where
from .._primitives.indexing import gather, scatter
from .._primitives.movement import iota


class _Overwrite(Node):
    """A whole, with the view at the end of `steps` replaced by a value."""

    __slots__ = ("steps",)

    def __init__(
        self, edges: Sequence[Edge | None], shapes: Sequence[Shape], steps: Sequence[Step]
    ) -> None:
        super().__init__(edges, shapes)
        self.steps = steps

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        rest = self._zeroed(grads[0]) if needs[0] else None
        return rest, replay(grads[0], self.steps) if needs[1] else None

    def rule(self, saved: list[Any]) -> Hashable | None:
        looks = ((step.primitive, *step.params.items()) for step in self.steps)
        return _Overwrite, *self.shapes, *looks

    def _zeroed(self, grad: Tensor) -> Tensor:
        rest, zero = copy(grad), constant(0, grad.dtype)
        part = replay(rest, self.steps)
        if part._storage is rest._storage:
            write(part, zero)
            return rest
        # The whole is itself a view, whose strides allow a reshape that row-major ones do not.
        size = rest._data.size
        positions = replay(reshape(iota(size=size), shape=rest._shape), self.steps)
        flat = scatter(reshape(rest, shape=(size,)), zero, positions, add=False)
        return reshape(flat, shape=rest._shape)


def update(primitive: Primitive, *operands: Tensor, **params: Any) -> None:
    """Store the results in the operands that `primitive` overwrites, behind the tape's back.

    This is how optimizers and `set_value` change state. As in Paddle, no version moves, so a tape
    that needs the old values gets a copy of them.
    """
    for position in primitive.overwrites:
        if (storage := operands[position]._storage).claims:
            preserve(storage)
    _overwrite(primitive, operands, params)


def preserve(storage: Storage) -> None:
    """Honour the tape's claims on `storage`, which is about to change with no new version."""
    if not storage.claims:
        return
    give_notice(storage)
    copies: dict[Hashable, tuple[Any, Any, Storage]] = {}  # Each original keeps its key unique.
    for saved in claims_on(storage):
        if type(saved) is Saved and not saved.behind:
            if (place := _place_of(saved.data)) not in copies:
                copies[place] = saved.data, state.backend.run(copy, [saved.data], {}), Storage()
            _, saved.data, saved.storage, saved.version = *copies[place], 0
            storage.claims.pop(weakref.ref(saved), None)


def _place_of(array: Any) -> Hashable:
    if isinstance(array, Indirect):
        return id(array.whole), array.looks
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _overwrite(primitive: Primitive, operands: Sequence[Tensor], params: dict[str, Any]) -> None:
    if state.guard is not None:
        _update_if(state.guard, primitive, operands, params)
        return
    watcher, arrays, storages, mirrors = state.watcher, [], [], []
    for operand in operands:
        if watcher is not None or operand._view is not None:
            operand._fresh()
        arrays.append(operand._data)
        storages.append(operand._storage)
    are_apart = len(set(storages)) == len(storages)
    for position in primitive.overwrites:
        target = operands[position]
        if watcher is not None:
            watcher.overwrite(target)
        if not arrays[position].flags.writeable:
            raise ValueError(f"{primitive.name}: the tensor to change is read-only. Clone it.")
        if are_apart and target._view is None:
            continue
        if target._view is not None and (primitive is not store or not surely(arrays[1].size <= 1)):
            _require_distinct(target)
        if target._view is not None and target._view.mirror:
            whole = copy(wrap(target._view.family.data))._data
            arrays[position] = target._view.within(whole)
            mirrors.append([target._view.family.data, whole])
        for other, storage in enumerate(storages):
            if storage is target._storage and other not in primitive.overwrites:
                arrays[other] = copy(wrap(arrays[other]))._data
    try:
        state.backend.update(primitive, arrays, params)
        for pair in mirrors:
            state.backend.update(store, pair, {})
    finally:  # An interrupt comes when the kernel has returned.
        for position in primitive.overwrites:
            storages[position].writes += 1


def _require_distinct(target: Tensor) -> None:
    if repeats_elements(target):
        raise ValueError(
            "The windows of this tensor overlap, so writing to it would give one element several "
            "values. Write one window at a time, or change a clone."
        )


@contextmanager
def only_if(condition: Tensor | None) -> Iterator[None]:
    """Inside, `update` changes nothing unless the 0-d `condition` holds. Python never reads it."""
    previous, state.guard = state.guard, condition
    try:
        yield
    finally:
        state.guard = previous


def _update_if(
    condition: Tensor, primitive: Primitive, operands: Sequence[Tensor], params: dict[str, Any]
) -> None:
    with only_if(None), recording(False):
        if primitive is scatter:  # The work stays in proportion to the rows.
            table, values, *indices = operands
            if params["add"]:
                values = keep(condition, values)
            else:
                values = where(condition, values, gather(table, *indices))
            update(scatter, table, values, *indices, **params)
            return
        results = primitive(*operands, **params)
        results = results if isinstance(results, list) else [results]
        for position, result in zip(primitive.overwrites, results):
            update(store, operands[position], where(condition, result, operands[position]))


def _is_tracked(*tensors: Tensor) -> bool:
    return state.recording and any(not tensor.stop_gradient for tensor in tensors)


def _history(target: Tensor) -> Edge | None:
    return target._edge if target._view is None else target._view.family.edge


def check_writable(target: Tensor) -> None:
    """Refuse a recorded write that would replace the history of a leaf."""
    edge = _history(target)
    if edge is not None and isinstance(edge[0], Leaf):
        raise ValueError(
            "A leaf tensor that needs a gradient, or a view of one, cannot be changed in place. "
            "Change it under paddle.no_grad(), or change a clone."
        )


def part_from_leaf(target: Tensor, value: Tensor) -> None:
    """Let a view of a leaf be assigned to. The leaf gets the values, and only the view the history.

    That would cut any other leaf behind `value` off from later uses of this one, so it is refused.
    """
    view = target._fresh()._view
    if view is None or not state.recording or state.watcher is not None or target.is_leaf:
        return
    if view.family.edge is None or not isinstance(leaf := view.family.edge[0], Leaf):
        return
    edges = [value._fresh()._edge]
    seen: set[Node] = {leaf}
    while edges:
        if (edge := edges.pop()) is not None and edge[0] not in seen:
            if isinstance(edge[0], Leaf):
                return
            seen.add(edge[0])
            edges += edge[0].edges
    target._view = view.branch(target._edge)


def record_write(target: Tensor, incoming: Edge | None, shape: Shape) -> None:
    """Put on the tape that `target` now holds a value of `shape`, with history `incoming`."""
    view = target._view
    steps = [] if view is None else steps_between(view.family.anchor, view.step)
    if not steps and incoming is not None:
        node: Node = Identity([incoming], [shape])
    else:
        whole = target._shape if view is None else view.family.anchor_shape
        node = _Overwrite([_history(target), incoming], [whole, shape], steps)
    if view is None:
        target._edge = (node, 0)
    else:
        view.family.edge = (node, 0)
        target._storage.writes += 1


def _overlap(a: Any, b: Any) -> bool:
    return state.sizes is None and np.may_share_memory(layout_of(a), layout_of(b))


def write(target: Tensor, value: Tensor) -> None:
    """`target[...] = value`, where `value` has the same dtype and broadcasts."""
    tracked = _is_tracked(target._fresh(), value._fresh())
    incoming = value._edge
    if tracked:
        check_writable(target)
    if tracked and incoming is not None and target._view is not None:
        _require_distinct(target)
    if value._storage is not target._storage and _overlap(target._data, value._data):
        value = copy(wrap(value._data))  # Two imports of the same foreign memory.
    if target._storage.claims:
        give_notice(target._storage)
    _overwrite(store, (target, value), {})
    target._storage.version += 1
    if tracked:
        record_write(target, incoming, value._shape)


def modify(primitive: Primitive, target: Tensor, *operands: Tensor, **params: Any) -> Tensor:
    """`target[...] = primitive(target, ...)`, touching only what changes where it can."""
    if _is_tracked(target, *operands):
        write(target, primitive(target, *operands, **params))
    else:
        if target._storage.claims:
            give_notice(target._storage)
        with recording(False):
            _overwrite(primitive, (target, *operands), params)
        target._storage.version += 1
    return target


def apply_in_place(
    function: Callable[..., Tensor], target: Tensor, /, *args: Any, **kwargs: Any
) -> Tensor:
    """The in-place form of `function`, whose result must have the shape of `target`."""
    # The tape may save an operand, and must then find the old values in it.
    others = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
    tracked = _is_tracked(target, *others)

    def preserved(value: Any) -> Any:
        overlaps = tracked and isinstance(value, Tensor) and value._storage is target._storage
        return copy(value) if overlaps else value

    keywords = {name: preserved(value) for name, value in kwargs.items()}
    result = function(preserved(target), *map(preserved, args), **keywords)
    if result._shape != target._shape:
        raise ValueError(
            f"{function.__name__}_: the result has shape {list(result._shape)}, which does not fit "
            f"in the tensor of shape {list(target._shape)}."
        )
    if result.dtype is target.dtype:
        write(target, result)
    else:  # Such as a comparison. The memory cannot hold the result, so the handle moves.
        target._become(result)
    return target
