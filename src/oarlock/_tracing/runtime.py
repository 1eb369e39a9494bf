"""All that rewritten code calls. Outside a trace, each does what Python would."""

from __future__ import annotations

import operator
import sys
import types
from collections.abc import Callable
from typing import Any

from .._compiler.trees import leaves_of
from .._core.tensor import Tensor
from ..nn import Layer
from .callees import converted, is_oarlock, rank_of
from .control import both, check, choose, either, for_loop, if_else, negation, truth, while_loop
from .slots import Attribute, Contents, Item, Variable
from .symbols import Number, Text, Unusable, has_spread
from .tracer import Tracer, Traits, active_tracer

__all__ = [
    "both",
    "check",
    "choose",
    "either",
    "for_loop",
    "if_else",
    "negation",
    "truth",
    "while_loop",
]


def callee(function: Any) -> Any:
    tracer = active_tracer()
    return function if tracer is None else converted(tracer, function, sys.modules[__name__])


def load(value: Any, name: str | None = None) -> Any:
    """The value of a variable that is assigned in a branch or a loop."""
    if type(value) is Unusable:
        value.refuse()
    tracer = active_tracer()
    if tracer is not None and tracer.has_unbound and name is not None:
        for symbol in map(tracer.symbol_of, leaves_of(value)):
            if symbol is not None and symbol.may_be_unbound:
                tracer.require_bound(symbol, name)
    return value


def will_assign(reader: Callable[[], Any], name: str) -> None:
    """A global or nonlocal variable, which `reader` reads, is about to be assigned."""
    if tracer := active_tracer():
        cells = reader.__closure__
        tracer.will_assign(Variable(cells[0], name) if cells else Item(reader.__globals__, name))


def will_handle() -> None:
    """A `try` with handlers begins."""
    if tracer := active_tracer():
        tracer.has_handlers = True


def appended(items: list[Any], item: Any) -> list[Any]:
    """The list of a comprehension, with one more item."""
    tracer = active_tracer()
    if tracer is not None and tracer.in_dry_run:
        return [*items, item]
    items.append(item)
    return items


def text(template: str, *values: Any) -> str | Text:
    found = Text(template, values)
    varies = any(isinstance(leaf, Tensor) or type(leaf) is Number for leaf in leaves_of(values))
    return found if varies and active_tracer() else str(found)


def source(holder: Any, name: str) -> Any:
    """`holder`, whose attribute is about to be read, or a stand-in if that runs the user's code."""
    tracer = active_tracer()
    if tracer is not None and name == "ndim" and isinstance(holder, Tensor):
        rank_of(tracer, holder)
    if tracer is None or type(holder) is Number or tracer.symbol_of(holder):
        return holder
    member = getattr(type(holder), name, None)
    getter = member.fget if type(member) is property and not isinstance(holder, Tensor) else None
    if type(getter) is types.FunctionType and not is_oarlock(getter):
        return types.SimpleNamespace(**{name: callee(getter)(holder)})
    tracer.reads.add_attribute(holder, name)
    return holder


class _Target:
    """Stands for an object while one of its attributes or items is assigned."""

    def __init__(self, tracer: Tracer, holder: Any) -> None:
        object.__setattr__(self, "parts", (tracer, holder))

    def __getattribute__(self, name: str) -> Any:
        return getattr(_parts(self)[1], name)

    def __getitem__(self, key: Any) -> Any:
        return indexed(_parts(self)[1])[key]

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_before_attribute(*_parts(self), name), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_before_attribute(*_parts(self), name), name)

    def __setitem__(self, key: Any, value: Any) -> None:
        _before_item(*_parts(self), key)[key] = value

    def __delitem__(self, key: Any) -> None:
        del _before_item(*_parts(self), key)[key]


def _parts(target: _Target) -> tuple[Tracer, Any]:
    return object.__getattribute__(target, "parts")


def _before_attribute(tracer: Tracer, holder: Any, name: str) -> Any:
    if isinstance(holder, Layer):
        tracer.uses_layer(holder)
        if is_oarlock(type(holder).forward) and type(holder).forward is not Layer.forward:
            tracer.abandon(f"it sets `{name}` of a built-in layer")
    tracer.will_assign(Attribute(holder, name))
    return holder


def _before_item(tracer: Tracer, holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        tracer.will_assign(Item(holder, key))
    elif isinstance(holder, list):
        if has_spread(holder):
            next(item for item in holder if isinstance(item, Unusable)).refuse()
        tracer.will_assign(Contents(holder))
        tracer.rewritten_lists.add(id(holder))
    elif tracer.in_dry_run:
        tracer.abandon(f"an item of a {type(holder).__name__} is assigned")
    return holder


def target(holder: Any) -> Any:
    tracer = active_tracer()
    return holder if tracer is None or isinstance(holder, Tensor) else _Target(tracer, holder)


class _Indexed:
    def __init__(self, tracer: Tracer, items: Any) -> None:
        self._tracer, self._items = tracer, items

    def __getitem__(self, key: Any) -> Any:
        tracer, items = self._tracer, self._items
        varies = isinstance(key, Tensor) and not tracer.is_from_sizes(key)
        varies = varies or (type(key) is Number and key.symbol.is_open)
        kinds = {Tensor if isinstance(x, Tensor) else x.__class__ for x in items} if varies else ()
        if not has_spread(items) and kinds not in ({Tensor}, {int}, {float}, {int, float}):
            return items[key]
        kind = Traits.SPREADS if isinstance(key, slice) else Traits.READS
        return tracer.call(operator.getitem, [items, key], kind=kind)


def indexed(items: Any) -> Any:
    tracer = active_tracer()
    return _Indexed(tracer, items) if tracer and type(items) in (list, tuple) else items
