"""Primitives: the one door through which every computation passes, and their place on the tape."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .claims import Saved
from .errors import DTypeError, GraphFreedError, ShapeError
from .node import Edge, Node, Replacement, next_order
from .shapes import Shape, Spec, describe
from .state import state
from .tensor import Storage, Tensor, wrap

Rule = Callable[..., Any]

_new = object.__new__

PRIMITIVES: dict[str, Primitive] = {}


class Primitive:
    """An operation that back ends implement. Call it with tensors, and hashable keyword settings.

    `infer` maps the operands' specs to the result's spec, or a list of them, and refuses whatever
    a kernel could not survive. `reference` computes the result with NumPy. `decomposition`
    computes it from other primitives, and stands in for a missing `reference`.

    `vjp` is one rule per operand (None where no gradient flows), or a single rule that returns all
    the gradients. Rules are written in primitives, so every order of derivative follows. A rule
    asks for what it needs by the names of its parameters, and nothing else is kept alive:

        g             the result's gradient; for several (or `*`) results, a list that may hold None
        x, y, out...  an operand or a result, as `signature` names it; `*name` lists all the rest
        shapes        the operands' shapes;  dtypes: their dtypes
        needs         which operands need a gradient
        any setting   by its keyword;  settings: all of them

    `overwrites` names, for each result, an operand whose memory it may take (see `writes.update`).
    Results after the first `differentiable` ones carry no gradient.

    A size of -1 from `infer` depends on the data. A `fallible` primitive may raise for some values,
    or has an effect outside its results, so a compiler never drops, merges or reorders its calls.
    Its `screen`, if any, takes what `reference` takes and only raises, reading as little as it can.
    """

    def __init__(
        self,
        name: str,
        signature: str = "x -> out",
        *,
        infer: Rule,
        reference: Rule | None = None,
        decomposition: Rule | None = None,
        vjp: Rule | Sequence[Rule | None] | None = None,
        overwrites: tuple[int, ...] = (),
        differentiable: int | None = None,
        holomorphic: bool = False,
        moves_only: bool = False,
        fallible: bool = False,
        screen: Rule | None = None,
    ) -> None:
        self.name = name
        self.operand_names, self.result_names = (part.split() for part in signature.split("->"))
        self.infer = infer
        self.reference = reference
        self.decomposition = decomposition
        self.vjp = vjp
        self.overwrites = overwrites
        self.differentiable = differentiable
        self.holomorphic = holomorphic  # The rules serve complex numbers too, between conjugates.
        self.moves_only = moves_only  # No arithmetic, so 16-bit operands need no widening.
        self.fallible = fallible or screen is not None
        self.screen = screen
        self._recipes: dict[int, Recipe] = {}
        if PRIMITIVES.setdefault(name, self) is not self:
            raise ValueError(f"There is a primitive named {name} already.")

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    @property
    def is_message(self) -> bool:
        """Whether it only passes data between ranks."""
        return self.moves_only and self.fallible and self.screen is None

    def check(self, specs: Sequence[Spec], params: dict[str, Any]) -> Any:
        """The shape rule, with errors that name the operation and its operands."""
        try:
            return self.infer(*specs, **params)
        except (ShapeError, DTypeError) as error:
            raise type(error)(f"{self.name}: {error}, but got {describe(*specs)}.") from None

    def __call__(self, *operands: Tensor, **params: Any) -> Any:
        if state.watcher is not None:
            for operand in operands:
                state.watcher.meet(operand)
        arrays = []
        tracked = False
        for operand in operands:
            view = operand._view
            if view is not None and view.seen != operand._storage.writes:
                view.catch_up(operand)
            if operand._edge is not None:
                tracked = True
            arrays.append(operand._data)
        data = state.backend.run(self, arrays, params)
        tracked = tracked and state.recording and self.vjp is not None
        if type(data) is not tuple:
            result = _new(Tensor)  # This is `wrap`, whose call would be a twentieth of the time.
            result._data, result._storage, result._edge, result._view = data, Storage(), None, None
            if tracked:
                result._edge = (Application(self, operands, params, (result,)), 0)
            return result
        results = list(map(wrap, data))
        if tracked:
            node = Application(self, operands, params, results)
            for index, result in enumerate(results[: self.differentiable]):
                result._edge = (node, index)
        return results

    @cached_property
    def _rules(self) -> list[tuple[Rule | None, tuple[str, ...]]]:
        rules = self.vjp if isinstance(self.vjp, Sequence) else [self.vjp]
        return [(rule, tuple(inspect.signature(rule).parameters) if rule else ()) for rule in rules]

    def _recipe(self, needs: tuple[bool, ...], result_count: int) -> Recipe:
        rules = self._rules
        if isinstance(self.vjp, Sequence):
            rules = [rule for rule, need in zip(rules, needs) if need]
        wanted = {name for _, names in rules for name in names}
        saved = _positions(self.operand_names, wanted, len(needs))
        saved += [(name, ~i) for name, i in _positions(self.result_names, wanted, result_count)]
        return Recipe(self, result_count, saved, "dtypes" in wanted)


def _positions(names: Sequence[str], wanted: set[str], count: int) -> list[tuple[str, int]]:
    return [
        (name, position)
        for i, name in enumerate(names)
        if name.lstrip("*") in wanted
        for position in range(count)[i : None if name.startswith("*") else i + 1]
    ]


@dataclass(slots=True, eq=False)
class Recipe:
    """What the rules in use ask to be kept."""

    primitive: Primitive
    result_count: int
    saved: list[tuple[str, int]]  # Names and positions, which for results are negative.
    dtypes: bool


def _packed(saved: Saved) -> Any:
    """Indices, masks and numbers are the tape's own business, which a lossy hook would spoil."""
    x = wrap(saved.data, saved.storage)
    return state.packer(x) if x._shape and x.dtype._kind in ("float", "complex") else saved


class Application(Node):
    """One call of a primitive. It saves memory, not handles, which could be rebound or cyclic."""

    __slots__ = ("params", "recipe", "saved")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Tensor],
        params: dict[str, Any],
        results: Sequence[Tensor],
    ) -> None:
        # This runs for every operation, so it does without comprehensions and `Node.__init__`.
        # It makes few containers too, since the garbage collector visits each several times.
        edges: list[Edge | None] = []
        shapes: list[Shape] = []
        key = len(results) << 1 | 1  # And then two bits for each operand.
        for operand in operands:
            edges.append(edge := operand._edge)
            shapes.append(operand._data.shape)
            key = key << 2 | (0 if edge is None else 2)
        self.edges, self.shapes, self.hooks = edges, tuple(shapes), None
        self.order, self.owner = next_order(), state.layer
        if (recipe := primitive._recipes.get(key)) is None:
            recipe = primitive._recipe(tuple(map(bool, edges)), len(results))
            primitive._recipes[key] = recipe
        saved: list[Any] = []
        for _, position in recipe.saved:
            x = operands[position] if position >= 0 else results[~position]
            saved.append(Saved(x._data, x._storage))
        if saved and state.packer is not None:
            saved = list(map(_packed, saved))
        if recipe.dtypes:
            params = {**params, "dtypes": tuple([operand.dtype for operand in operands])}
        self.recipe, self.params = recipe, params
        self.saved: tuple[Any, ...] | None = tuple(saved)  # Each is a `Saved` or a `Packed`.

    @property
    def primitive(self) -> Primitive:
        return self.recipe.primitive

    def replace_saved(self, replacement: Replacement) -> None:
        if self.saved:
            self.saved = tuple(map(replacement, self.saved))

    def rule(self, saved: list[Any]) -> Hashable | None:
        if self.saved is None:
            return None
        for each in self.saved:
            if type(each) is not Saved or each.version != each.storage.version:
                return None
            saved.append(each.data)
        return self.recipe, self.shapes, *self.params.items()

    def release(self) -> None:
        if self.saved:
            self.saved = None

    @property
    def name(self) -> str:
        return self.primitive.name

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        known = self._restore()
        known["shapes"], known["needs"], known["settings"] = self.shapes, needs, self.params
        primitive, count = self.recipe.primitive, self.recipe.result_count
        if count > 1 or primitive.result_names[0][0] == "*":
            known["g"] = list(map(grads.get, range(count)))
        elif primitive.holomorphic and grads[0]._data.dtype.kind == "c":
            conj = PRIMITIVES["conj"]
            known["g"] = conj(grads[0])
            return [None if grad is None else conj(grad) for grad in self._apply(known, needs)]
        else:
            known["g"] = grads[0]
        return self._apply(known, needs)

    def _apply(self, known: dict[str, Any], needs: tuple[bool, ...]) -> Sequence[Any]:
        primitive = self.recipe.primitive
        vjp, rules, lookup = primitive.vjp, primitive._rules, known.__getitem__
        if callable(vjp):
            return vjp(*map(lookup, rules[0][1]))
        grads = []
        for (rule, names), need in zip(rules, needs):
            grads.append(rule(*map(lookup, names)) if need and rule is not None else None)
        return grads

    def _restore(self) -> dict[str, Any]:
        if self.saved is None:
            raise GraphFreedError(
                f"backward: an earlier backward pass freed the tensors that {self.primitive.name} "
                "saved. Pass retain_graph=True to that pass, or run the forward pass again."
            )
        known, recipe = self.params.copy(), self.recipe
        limit = recipe.primitive.differentiable or recipe.result_count
        for (name, position), saved in zip(recipe.saved, self.saved):
            if type(saved) is not Saved:
                saved = saved.opened()
            data, storage, version = saved.data, saved.storage, saved.version
            if storage.version != version:
                raise RuntimeError(
                    f"backward: a tensor of shape {list(data.shape)} that {self.primitive.name} "
                    f"saved was changed in place (version {storage.version}, expected {version}). "
                    "Clone it before changing it, or use the out-of-place operation."
                )
            if position >= 0:
                edge = self.edges[position]
            else:
                edge = (self, ~position) if ~position < limit else None
            if name[0] == "*":
                known.setdefault(name[1:], []).append(wrap(data, storage, edge))
            else:
                known[name] = wrap(data, storage, edge)
        return known
