"""The settings that parameters have of their own. Each replay checks them, so loops run in C."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter, is_, itemgetter
from typing import Any, TypeAlias

from .._core.tensor import Tensor
from ._groups import own_rate

# Of one parameter: a factor on its rate, and whether a rule that decays weights decays it.
Traits: TypeAlias = tuple[float, bool]
Setting: TypeAlias = tuple[Any, Any, Traits]  # Its own rate, its own regularizer and those.

_ATTRIBUTES, _RATE = attrgetter("optimize_attr"), itemgetter("learning_rate")
_REGULARIZER = attrgetter("regularizer")


def own_settings(parameters: Sequence[Tensor]) -> tuple[list[Any], list[Any]]:
    """The rates and the regularizers."""
    try:
        return [*map(_RATE, map(_ATTRIBUTES, parameters))], [*map(_REGULARIZER, parameters)]
    except (AttributeError, KeyError, TypeError):  # A plain tensor need have neither.
        return [*map(own_rate, parameters)], [getattr(p, "regularizer", None) for p in parameters]


class Census:
    """The settings that some parameters had when it was taken. Few of them are distinct."""

    def __init__(self, parameters: Sequence[Tensor], traits: list[Traits]) -> None:
        self._parameters, self._traits = list(parameters), traits
        self._rates, self._regularizers = own_settings(parameters)
        self._settings = list(zip(self._rates, self._regularizers, traits))
        self.distinct: list[Setting] = list(set(self._settings))
        self._marks: list[Any] = []
        self._marked: list[Any] = []

    def describes(self, parameters: Sequence[Tensor], traits: list[Traits]) -> bool:
        rates, regularizers = own_settings(parameters)
        return (
            traits == self._traits  # So there are as many parameters as before.
            and regularizers == self._regularizers
            and all(map(is_, rates, self._rates))
            and all(map(is_, parameters, self._parameters))
        )

    def marked(self, marks: list[Any]) -> list[Any]:
        """Each parameter's id and mark, from the marks of the `distinct` settings.

        While those stay equal it is the same list, which takes no time to compare.
        """
        if marks != self._marks:
            mark_of = dict(zip(self.distinct, marks)).__getitem__
            self._marked = [*map(id, self._parameters), *map(mark_of, self._settings)]
            self._marks = marks
        return self._marked
